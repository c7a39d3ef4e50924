"""Outputs in places where another user has been first."""

import os
import socket
import stat
from pathlib import Path

import pytest
from formats import pprof_bytes, write
from mock_agents import Fleet, profile, work
from support import CTPROF, NOBODY, OWN_PID_NAMESPACE, ctprof, run

WINDOW = "host-20231114T221320Z.pb.gz"

FILES = {
    "record -o": ["record", "-o", "PATH", "--", "true"],
    "--stats": ["record", "--stats", "PATH", "--", "true"],
    "convert -o": ["convert", "in.pb.gz", "--to", "pprof", "-o", "PATH"],
    "symbolize -o": ["symbolize", "in.pb.gz", "-o", "PATH"],
    "--html": ["view", "in.pb.gz", "--html", "PATH"],
}
FOLDERS = {
    "record --per-device": ["record", "--per-device", "PATH", "--", "true"],
    "convert --per-device": ["convert", "in.pb.gz", "--per-device", "PATH"],
    "record --binary-cache": ["record", "--binary-cache", "PATH", "--", "true"],
    "archive": ["archive", "in.pb.gz", "--binary-cache", "PATH"],
    "--logdir": ["capture", "--hosts", "URL", "--logdir", "PATH"],
    "--dir": ["agent", "--dir", "PATH"],
    "--spool": ["agent", "--push", "URL", "--spool", "PATH"],
}


@pytest.fixture(autouse=True)
def places(folder):
    write("in.pb.gz", pprof_bytes([(["main"], [1], {})]))
    for name, mode in (("shared", 0o1777), ("precious", 0o755)):
        os.mkdir(name)
        os.chmod(name, mode)
    write("precious/file.html", "kept")
    yield
    assert os.listdir("precious") == ["file.html"]
    assert Path("precious/file.html").read_text() == "kept"


def theirs(path, make, *before):
    make(*before, path)
    os.lchown(path, NOBODY, NOBODY)
    return path


def refusal(words, path):
    """URL is a port of the test's own, where nothing is answered."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        given = {"PATH": path, "URL": f"http://127.0.0.1:{server.getsockname()[1]}"}
        words = [given.get(word, word) for word in words]
        return run(*OWN_PID_NAMESPACE, CTPROF, *words, status=1, timeout=30).stderr


@pytest.mark.parametrize("words", FILES.values(), ids=FILES)
def test_what_is_planted_for_a_file_is_refused(words):
    link = theirs("shared/link.html", os.symlink, "../precious/file.html")
    theirs("shared/way", os.symlink, "../precious")
    os.symlink("shared/way/file.html", "own.html")
    for path in (link, "shared/way/file.html", "shared/way/new.html", "own.html"):
        assert "another user's symbolic link" in refusal(words, path)
    assert "a pipe of yours" in refusal(words, theirs("shared/pipe.html", os.mkfifo))


@pytest.mark.parametrize("words", FOLDERS.values(), ids=FOLDERS)
def test_what_is_planted_for_a_folder_is_refused(words):
    link = theirs("shared/link", os.symlink, "../precious")
    for path in (link, f"{link}/", f"{link}/.", f"{link}/new"):
        assert "link is another user's symbolic link" in refusal(words, path)
    made = theirs("shared/made", os.mkdir)
    for path in (made, f"{made}/new"):
        assert "made is another user's, in a place where anyone" in refusal(words, path)
    assert not os.listdir(made)


def test_a_link_inside_the_folder_is_refused():
    theirs("shared/plugins", os.symlink, "../precious")
    assert "plugins is another user's symbolic link" in refusal(FOLDERS["--logdir"], "shared")


def test_a_users_link_to_a_folder_of_their_own_is_followed():
    theirs("home", os.mkdir)
    theirs("home/data", os.symlink, os.path.abspath(theirs("disk", os.mkdir)))
    ctprof("convert", "in.pb.gz", "-o", "home/data/out.pb.gz", "--per-device", "home/data/parts")
    assert sorted(os.listdir("disk")) == ["out.pb.gz", "parts"]
    theirs("home/other", os.symlink, "../precious")
    assert "another user's" in refusal(FILES["convert -o"], "home/other/file.html")


def test_another_process_s_root_is_a_way(folder):
    ctprof("convert", "in.pb.gz", "-o", f"/proc/{os.getpid()}/root{folder}/out.pb.gz")
    assert Path("out.pb.gz").is_file()


def test_another_users_file_is_replaced_and_not_written_to():
    os.link(theirs("shared/out.folded", lambda path: write(path, "theirs")), "held")
    ctprof("convert", "in.pb.gz", "-o", "shared/out.folded")
    assert Path("held").read_text() == "theirs" and os.stat("shared/out.folded").st_uid == 0


def test_planted_windows_are_not_read():
    write(f"shared/{WINDOW}", pprof_bytes([(["honest"], [1], {})]))
    theirs(f"shared/a{WINDOW}", lambda path: write(path, pprof_bytes([(["forged"], [1], {})])))
    theirs(f"shared/b{WINDOW}", os.symlink, "../in.pb.gz")
    assert ctprof("convert", "shared", "--to=folded", "-o-").stdout == "honest 1\n"


def test_captured_profiles_are_not_for_everyone():
    with Fleet() as fleet:
        host = fleet.agent(profile(work(3))).address
        ctprof("capture", "--hosts", host, "--logdir", "logs", "--duration", "10ms", umask=0)
    (made,) = Path("logs/plugins/profile").iterdir()
    assert stat.S_IMODE(made.stat().st_mode) == 0o750
    assert {stat.S_IMODE(path.stat().st_mode) for path in made.iterdir()} == {0o640}
