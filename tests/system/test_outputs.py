"""An output is never more open than its inputs, and never takes the place of one."""

import os
import shutil
import stat
import struct
from pathlib import Path

import pytest
from formats import write
from mock_agents import profile, work
from support import CTPROF, NOBODY, ctprof, record, run, shell, under_sudo

WINDOW = "host-20231114T221320Z.pb.gz"
TEAM, STRANGERS, READER = 4242, 4343, 4444
WRITERS = {
    "convert": "convert in/a -o out/x",
    "merge": "convert public in/a public --to folded -o out/x",
    "stdin": "convert - -o out/x < in/a",
    "stdout": "convert in/a -o - > out/x",
    "per-device": "convert in/a --per-device out",
    "symbolize": "symbolize in/a -o out/x",
    "html": "view in/a --html out/x",
    "base": "view public --base in/a --html out/x",
    "folder": "convert in -o out/x",
    "report": "report in/a > out/x",
}


@pytest.fixture(autouse=True)
def places(folder):
    before = os.umask(0o022)
    os.mkdir("in")
    os.mkdir("out")
    for name in ("public", "in/a"):
        write(name, profile(work(3)))
    os.link("in/a", f"in/{WINDOW}")
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def can_read(path, *groups):
    """Asks the kernel, as a user who owns nothing."""
    done = run("cat", path, user=READER, group=READER, extra_groups=groups, status=None)
    return done.returncode == 0


def output(arguments="convert in/a -o out/x", **options):
    shell(f"{CTPROF} {arguments}", **options)
    (path,) = Path("out").iterdir()
    assert path.stat().st_size
    return path


def give(path, bits, group=0):
    os.chown(path, -1, group)
    os.chmod(path, bits)


def set_acl(path, kind, reader, group, other):
    """An ACL that gives these permissions, the first of them to the user READER."""
    entries = [(1, 7, -1), (2, reader, READER), (4, group, -1), (16, 7, -1), (32, other, -1)]
    packed = b"".join(struct.pack("<HHi", *entry) for entry in entries)
    os.setxattr(path, f"system.posix_acl_{kind}", struct.pack("<I", 2) + packed)


@pytest.mark.parametrize("bits", [0o600, 0o640, 0o644], ids=oct)
@pytest.mark.parametrize("writer", WRITERS)
def test_an_output_has_its_inputs_readers(writer, bits):
    give("in/a", bits, TEAM)
    path = output(WRITERS[writer])
    assert mode(path) == bits
    for groups in ([], [0], [TEAM]):
        assert can_read(path, *groups) == can_read("in/a", *groups)


def test_inputs_of_two_groups_are_for_neither():
    give("in/a", 0o640, TEAM)
    give("public", 0o640, STRANGERS)
    assert mode(output(WRITERS["merge"])) == 0o600


def test_a_group_that_is_shut_out_stays_out():
    give("in/a", 0o604, STRANGERS)
    assert not can_read(output(), STRANGERS)


def test_a_pipe_is_private():
    shell(f"cat in/a | {CTPROF} convert - -o out/x")
    assert mode("out/x") == 0o600


def test_the_umask_and_the_input_both_limit_writers():
    assert mode(output(umask=0)) == 0o644
    assert mode(output(umask=0o077)) == 0o600


def test_replacing_opens_nothing():
    write("out/x", "earlier")
    give("out/x", 0o640, TEAM)
    assert (mode(output()), os.stat("out/x").st_gid) == (0o640, TEAM)
    give("out/x", 0o666)
    give("in/a", 0o600)
    assert mode(output()) == 0o600


def test_a_closed_folder_guards_what_is_made_from_its_files():
    give("in", 0o750, TEAM)
    path = output()
    assert can_read(path, TEAM) and not can_read(path, 0)
    ctprof("convert", "in/a", "-o", "in/beside")
    assert mode("in/beside") == 0o644


@pytest.mark.parametrize("reader, group, other", [(0, 4, 4), (4, 0, 0)])
def test_an_inputs_acl_counts(reader, group, other):
    set_acl("in/a", "access", reader, group, other)
    groups = [0] if group else []
    path = output()
    assert not can_read(path, *groups) and mode(path) == 0o600


@pytest.mark.parametrize("bits", [0o600, 0o640], ids=oct)
def test_a_default_acl_lets_nobody_else_in(bits):
    set_acl("out", "default", 7, 7, 5)
    give("in/a", bits)
    assert not can_read(output())


def test_under_sudo_a_foreign_group_is_not_swapped_for_the_callers():
    os.chown("out", NOBODY, NOBODY)
    give("in/a", 0o640, TEAM)
    path = output(env=under_sudo())
    assert (path.stat().st_uid, mode(path)) == (NOBODY, 0o600)


def test_a_log_keeps_its_mode():
    write("out/x", "earlier lines\n")
    give("in/a", 0o600)
    assert mode(output("convert in/a --to folded -o - >> out/x")) == 0o644


def test_a_private_profiles_binary_cache_is_private(chain):
    record("--no-symbolize", "--", chain, 0.1)
    give("out.pb.gz", 0o600)
    ctprof("archive", "out.pb.gz", "--binary-cache", "cache", status=None)
    files = [path for path in Path("cache").glob("[!.]*/*") if path.is_file()]
    assert mode("cache") == 0o700 and {mode(path) for path in files} == {0o600}


def test_a_capture_is_for_those_who_have_the_token(fleet):
    give(write("token", "secret"), 0o600)
    host = fleet.agent(profile(work(3))).address
    ctprof("capture", "--hosts", host, "--logdir", "out", "--token-file", "token")
    assert {mode(path) for path in Path("out").glob("plugins/profile/*/*")} == {0o600}


@pytest.mark.parametrize(
    "arguments",
    [
        "in/a -o in/a",
        "public in/a -o out/../in/a",
        "in/a -o link",
        "link -o in/a",
        f"in -o in/{WINDOW}",
        "- -o in/a < in/a",
        "in/a -o - >> in/a",
    ],
)
def test_convert_spares_its_inputs(arguments):
    os.symlink("in/a", "link")
    before = Path("in/a").read_bytes()
    assert (
        "one of the inputs" in shell(f"{CTPROF} convert --to folded {arguments}", status=2).stderr
    )
    assert {path.read_bytes() for path in Path("in").iterdir()} == {before}


def test_runs_in_one_second_keep_each_others_files():
    shell(f"for run in 1 2 3 4; do {CTPROF} convert in/a --per-device out; done")
    assert len(os.listdir("out")) == 4


def test_a_page_spares_the_windows_of_a_folder():
    os.rename(f"in/{WINDOW}", "page.html")
    os.symlink("../page.html", f"in/{WINDOW}")
    assert "is an input" in ctprof("view", "in", "--html", "page.html", status=2).stderr


def test_symbolize_replaces_its_profile_but_not_a_binary(chain):
    program = Path(shutil.copy(chain, "program")).resolve()
    record("--no-symbolize", "--", program, 0.1)
    assert "one of the inputs" in ctprof("symbolize", "out.pb.gz", "-o", program, status=1).stderr
    assert program.read_bytes() == chain.read_bytes()
    ctprof("symbolize", "out.pb.gz", "-o", "out.pb.gz")
    assert "middle" in ctprof("convert", "out.pb.gz", "--to=folded", "-o-").stdout
