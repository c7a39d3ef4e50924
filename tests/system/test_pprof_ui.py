"""pprof's web UI, behind the token: `record --web`, `view --pprof` and the viewer's own."""

import os
import pty
import re
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import pytest
from formats import write
from support import (
    CTPROF,
    EVERY_GO,
    NOBODY,
    build,
    ctprof,
    pprof_path,
    run,
    running,
    under_sudo,
    wait_until,
)
from viewer import Server, fetch, pprof_page, serving, stalling_profile

STRANGER = {"user": 4444, "group": 4444, "extra_groups": []}
UNSHARE, SECCOMP = 272, 317
ADDRESS = re.compile(r"http://\S+")

# Prints the status that a port gives, from the usual address and from another of loopback's.
ASK = """
import http.client, sys
for source in ("127.0.0.1", "127.0.0.2"):
    connection = http.client.HTTPConnection("127.0.0.1", sys.argv[1], 0.3, (source, 0))
    try:
        connection.connect()
    except OSError:
        print("closed")
        continue
    connection.sock.settimeout(60)
    connection.request("GET", sys.argv[2])
    print(connection.getresponse().status)
"""


@pytest.fixture(scope="session")
def forbid(programs):
    return build("forbid.c", name=programs / "forbid")


def on_path(name, script):
    Path("bin").mkdir(exist_ok=True)
    Path(write(f"bin/{name}", f"#!/bin/sh\n{script}\n")).chmod(0o755)
    return {"PATH": f"{Path('bin').resolve()}:{os.environ['PATH']}"}


def family_of(pid):
    children = []
    with suppress(OSError):
        for path in Path(f"/proc/{pid}/task").glob("*/children"):
            children += map(int, path.read_text().split())
    return [pid] + [member for child in children for member in family_of(child)]


def listening_ports(pids):
    """Those of these processes, in our network namespace."""
    held = set()
    for link in (link for pid in pids for link in Path(f"/proc/{pid}/fd").iterdir()):
        with suppress(OSError):
            held.add(os.readlink(link))
    tables = [path.read_text().splitlines()[1:] for path in Path("/proc/net").glob("tcp*")]
    rows = [line.split() for table in tables for line in table]
    return {int(r[1][-4:], 16) for r in rows if r[3] == "0A" and f"socket:[{r[9]}]" in held}


def ask_as_stranger(port, path):
    return set(run("/usr/bin/python3", "-c", ASK, port, path, **STRANGER).stdout.split())


def has_ended(pid):
    with suppress(OSError):
        return ") Z " in Path(f"/proc/{pid}/stat").read_text()
    return True


@contextmanager
def announced(*command, **options):
    """The process gains `address`, and `said` up to that."""
    with running(*command, stderr=subprocess.STDOUT, **options) as process:
        process.said = ""
        while not ADDRESS.search(process.said):
            line = process.stdout.readline()
            assert line, process.said
            process.said += line
        process.address = ADDRESS.search(process.said)[0]
        yield process


def assert_only_for_the_token(process):
    server, family = Server(process.address), family_of(process.pid)
    for port in listening_ports(family):
        assert ask_as_stranger(port, "/ui/top") == {"401" if port == server.port else "closed"}
    assert server.request(f"/{server.token[::-1]}/ui/top").status == 401
    assert not any(server.token in Path(f"/proc/{pid}/cmdline").read_text() for pid in family)
    process.terminate()
    assert process.wait(30) == 0 and "Serving web UI" not in process.stdout.read()
    wait_until(lambda: all(map(has_ended, family)), "pprof to end")


@pytest.mark.parametrize("go", EVERY_GO)
@pytest.mark.parametrize("place", ["host", "container"])
@pytest.mark.parametrize("user", ["root", "sudo", "nobody"])
def test_no_other_user_reaches_pprof(go, place, user, forbid, folder):
    shutil.copy(pprof_path(go), "real")
    program = Path(shutil.copy(CTPROF, "ctprof")).resolve()
    os.mkdir("home")
    os.chown("home", NOBODY, NOBODY)
    env = (under_sudo() if user == "sudo" else os.environ) | {"HOME": str(folder / "home")}
    env |= on_path("pprof", 'id -u >home/uid; exec ./real "$@"')
    who = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if user == "nobody" else {}
    prefix = [forbid, UNSHARE, "--"] if place == "container" else []
    with announced(*prefix, program, "view", stalling_profile(), "--pprof", env=env, **who) as tool:
        assert "rebuild" in pprof_page(tool.address, "top")
        assert "rebuild" not in pprof_page(tool.address, "top?f=serve%7Clau+nch")
        assert int(Path("home/uid").read_text()) == (0 if user == "root" else NOBODY)
        assert_only_for_the_token(tool)


@pytest.mark.parametrize("go", EVERY_GO)
def test_web_shows_the_recording_to_the_token_alone(go, chain, folder):
    pprof_path(go)
    env = os.environ | on_path("go", f'exec {go} "$@"') | {"XDG_CONFIG_HOME": str(folder)}
    with announced(CTPROF, "record", "--web", "--", chain, 0.3, env=env) as tool:
        assert "middle" in pprof_page(tool.address, "top")
        top = fetch(tool.address).url
        assert fetch(urljoin(top, "./download")).read().startswith(b"\x1f\x8b")
        assert fetch(urljoin(top, "./saveconfig?config=mine&f=inner"), "POST").status == 200
        assert fetch(urljoin(top, "./deleteconfig?config=mine"), "DELETE").status == 200
        assert_only_for_the_token(tool)


def test_without_a_private_port_it_is_refused(forbid):
    command = [forbid, UNSHARE, SECCOMP, "--", CTPROF, "view", stalling_profile(), "--pprof"]
    done = run(*command, status=1, timeout=20)
    assert "would be open to every user" in done.stderr and not done.stdout


def test_the_viewer_runs_pprof_on_selections():
    with announced(CTPROF, "view", stalling_profile()) as tool:
        server = Server(tool.address)
        first = fetch(server.address("pprof/", end=4)).url
        assert "rebuild" not in pprof_page(first, "top")
        calm = {"base.end": 4, "start": 4, "sample_index": "samples"}
        assert "rebuild" in pprof_page(server.address("pprof/", **calm), "top")
        assert "serve" in pprof_page(first, "top")
        assert fetch(server.address("pprof/", start="soon")).status == 400
        for _ in range(3):
            pprof_page(server.address("pprof/"), "top")
        assert fetch(first).status == 404 and len(family_of(tool.pid)) <= 1 + 2 * 4
        assert_only_for_the_token(tool)


def slow_go():
    """It builds pprof until the file `built` is there."""
    script = f'shift 2; until [ -e built ]; do sleep 0.05; done; exec {pprof_path()} "$@"'
    return os.environ | on_path("go", script)


def test_it_says_what_it_waits_for_and_gives_the_address_afterwards():
    command = [CTPROF, "view", stalling_profile(), "--pprof"]
    with running(*command, stderr=subprocess.STDOUT, env=slow_go()) as tool:
        assert "Starting pprof" in tool.stdout.readline()
        assert "Go builds it on first use" in tool.stdout.readline()
        Path("built").touch()
        assert fetch(next(filter(ADDRESS.match, tool.stdout)).strip()).status == 200


def test_a_tab_waits_for_pprof():
    with serving(stalling_profile(), env=slow_go()) as server:
        waiting = fetch(server.address("pprof/"))
        assert waiting.headers["Refresh"] and b"first use" in waiting.read()
        Path("built").touch()
        assert "rebuild" in pprof_page(waiting.url, "top")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_pprof_ends_with_ctprof(number, folder):
    command = [CTPROF, "view", stalling_profile(), "--pprof"]
    with running(*command, stderr=subprocess.STDOUT, env=slow_go() | {"TMPDIR": "."}) as tool:
        wait_until(lambda: "first use" in tool.stdout.readline(), "go")
        go = family_of(tool.pid)[1]
        tool.send_signal(number)
        assert tool.wait(30) == (0 if number == signal.SIGTERM else -number)
        wait_until(lambda: has_ended(go), "go to end")


def test_a_failing_pprof_is_heard():
    env = os.environ | on_path("pprof", "printf 'no room' >&2; exit 3")
    done = ctprof("view", stalling_profile(), "--pprof", env=env, status=1)
    assert "no room" in done.stderr and "status 3" in done.stderr and not done.stdout


@pytest.mark.parametrize("options", [[], ["--pprof"], ["--listen=[::1]:0"]], ids=str)
def test_a_ticket_read_from_a_command_line_is_of_no_use(options):
    pprof_path()
    env = os.environ | on_path("xdg-open", 'echo "$1" >t; mv t ticket') | {"DISPLAY": ":99"}
    ours, theirs = pty.openpty()
    with running(CTPROF, "view", stalling_profile(), *options, stdout=theirs, env=env), open(ours):
        os.close(theirs)
        wait_until(Path("ticket").exists, "the browser")
        ticket = urlsplit(Path("ticket").read_text().strip())
        script = "import http.client as h, sys; c = h.HTTPConnection(sys.argv[1]); "
        script += "c.request('GET', sys.argv[2]); print(c.getresponse().status)"
        command = ["/usr/bin/python3", "-c", script, ticket.netloc, f"/open?{ticket.query}"]
        assert [run(*command, **who).stdout for who in (STRANGER, {})] == ["401\n", "303\n"]
