"""`ctprof view` without a browser: who gets in, the numbers, pprof, folders and the options."""

import ctypes
import os
import pty
import re
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from formats import (
    EPOCH_NS,
    MS,
    PERF_SCRIPT,
    cpuprofile,
    flame,
    nflxprofile,
    pprof_bytes,
    random_samples,
    report,
    timed_profile,
    write,
)
from pprof_file import message_class
from support import (
    CTPROF,
    basic_authorization,
    count,
    ctprof,
    load,
    pprof_path,
    run,
    running,
    wait_until,
)
from viewer import (
    Server,
    agent_folder,
    by_path,
    node_paths,
    serving,
    stalling_profile,
    waiting_profile,
)

pytestmark = pytest.mark.unprivileged


def fake_program(name, script):
    Path("bin").mkdir(exist_ok=True)
    Path(write(f"bin/{name}", f"#!/bin/sh\n{script}\n")).chmod(0o755)
    return os.environ | {"PATH": f"{Path('bin').resolve()}:{os.environ['PATH']}"}


def test_the_token_is_needed_and_comes_three_ways():
    with serving(stalling_profile()) as server, serving("stall.pb.gz") as other:
        assert server.host == "127.0.0.1" and server.token != other.token
        for path in ("/", "/api/summary", "/api/flame", "/profile.pb.gz", "/nothing"):
            for query in ("", "?token=", f"?token={server.token[:-1]}", f"?token={other.token}"):
                refusal = server.request(path + query)
                assert refusal.status == 401

        def basic(password):
            return {"Authorization": basic_authorization(f"u:{password}")}

        assert not server.request(server.path("")).getheader("Set-Cookie")
        for token, status in ((server.token, 200), (other.token, 401)):
            ways = [basic(token), {"Authorization": f"Bearer {token}"}]
            assert [server.request("/api/top", way).status for way in ways] == [status] * 2
        assert server.request(server.path("nothing")).status == 404
        assert server.request(server.path("api/top"), method="POST").status == 405


def test_a_foreign_host_name_is_refused_even_with_the_token():
    with serving(stalling_profile()) as server:

        def status(host):
            return server.request(server.path(""), {"Host": host}).status

        assert {status(h) for h in ("localhost:9000", "127.0.0.1", "[::1]:80")} == {200}
        foreign = ("example.test", "localhost.example.test", "127.0.0.1.test", "192.0.2.1", "", "[")
        assert {status(host) for host in foreign} == {403}


def test_idle_strangers_do_not_lock_the_user_out():
    with serving(stalling_profile()) as server, ExitStack() as stack:
        user = stack.enter_context(closing(HTTPConnection(server.host, server.port, timeout=60)))

        def ask_again():
            user.request("GET", server.path("api/top"))
            return user.getresponse().read()

        answer = ask_again()
        for _ in range(300):
            stranger = socket.create_connection((server.host, server.port))
            stack.enter_context(stranger).send(b"GET / HT")
        assert server.get("api/top") == ask_again() == answer


def test_the_page_has_a_strict_policy_and_links_to_nothing():
    with serving(stalling_profile()) as server:
        first, second = (server.request(server.path("")) for _ in range(2))
    policy = first.getheader("Content-Security-Policy")
    assert "default-src 'none'" in policy and "unsafe" not in policy and "*" not in policy
    assert policy != second.getheader("Content-Security-Policy")
    assert b"://" not in first.body


@pytest.mark.parametrize(
    "query, options",
    [
        ({}, []),
        ({"inverted": 1}, ["--inverted"]),
        (
            {"flavor": "nodejs", "start": 1, "end": "3050ms"},
            ["--flavor=nodejs", "--start=1", "--end=3.05"],
        ),
        ({"pid": 1, "thread": "t1,t3"}, ["--pid=1", "--thread=t1,t3"]),
    ],
)
def test_flame_graphs_are_those_of_report(query, options):
    name = timed_profile("p.pb.gz", random_samples(1))
    with serving(name) as server:
        ours = by_path(server.api("flame", type="samples", **query))
    assert ours and ours == flame(name, *options)


def test_what_is_elided_keeps_the_values_of_the_base():
    name = timed_profile("p.pb.gz", random_samples(1))
    query = {"type": "samples", "compare": "elided", "base_start": 3}
    base = flame(name, "--start=3")
    gone = flame(name, "--elided", "--start=3", "--end=3.002", "--base-start=3")
    with serving(name) as server:
        ours = by_path(server.api("flame", start=3, end=3.002, **query))
        assert by_path(server.api("flame", start=3.9, **query)) == base
    assert gone and ours.keys() >= gone.keys() and ours.items() < base.items()


def test_differences_and_the_heat_map_are_those_of_report():
    ours, theirs = (timed_profile(f"{seed}.pb.gz", random_samples(seed)) for seed in (1, 2))
    query = {"type": "samples", "compare": "differential"}
    with serving(ours, "--base", theirs) as server:
        assert by_path(server.api("flame", **query), "self_change") == flame(
            ours, "--base", theirs, key="d"
        )
        assert server.api("top", **query) == report(ours, "--base", theirs, "--sample-type=samples")
        columns = report(ours, "--view=heatmap")["values"]
        cells = [cell for column in columns for cell in reversed(column)]
        assert server.api("heatmap", type="samples", columns=4)["cells"] == cells
        part = server.api(
            "heatmap", type="samples", from_ns=3000 * MS, column_ns=40 * MS, columns=2, rows=2
        )
        assert part["cells"] == cells[150:154]


def test_search_and_zoom_reach_what_is_too_narrow_to_send():
    lines = ["main;big 1000000", "main;small;walk;walk 30", "main;small;Walker 20"]
    with serving(write("p.folded", "\n".join(lines))) as server:
        assert node_paths(server.api("flame")) == ["", "main", "main;big"]

        for names, matched in (
            ("walk Walker", 50),
            ("walk", 30),
            ("root", 0),
            ("big walk", 1000030),
        ):
            assert server.search(names.split().__contains__)["matched"] == matched
    with serving(write("p.folded", "\n".join(lines[1:]))) as server:
        key = server.api("flame")["nodes"][2]["key"]
    with serving(write("p.folded", "\n".join(lines))) as server:
        zoomed = server.api("flame", zoom=key)
    assert node_paths(zoomed)[zoomed["zoom"]] == "main;small"
    assert by_path(zoomed) == {"main;small;walk;walk": 30, "main;small;Walker": 20}


def test_requests_side_by_side_get_their_own_answers():
    with serving(stalling_profile()) as server, ThreadPoolExecutor(8) as pool:
        totals = pool.map(
            lambda end: server.api("flame", type="samples", tid=1, end=end)["total"], range(11)
        )
        assert list(totals) == list(range(0, 1001, 100))


def test_a_second_ctrl_c_does_not_wait_for_a_busy_thread():
    seize, interrupt, any_thread = 0x4206, 0x4207, 0x40000000
    with running(CTPROF, "view", stalling_profile()) as process:
        assert process.stdout.readline()
        [tid] = {int(name) for name in os.listdir(f"/proc/{process.pid}/task")} - {process.pid}
        # To the thread that waits for it, a stopped one is like one that has a long answer to make.
        for request in (seize, interrupt):
            assert ctypes.CDLL(None).ptrace(request, tid, None, None) == 0
        assert os.WIFSTOPPED(os.waitpid(tid, any_thread)[1])
        status = Path(f"/proc/{process.pid}/status")

        def blocks_ctrl_c():
            blocked = re.search(r"SigBlk:\s(\w+)", status.read_text())[1]
            return int(blocked, 16) >> (signal.SIGINT - 1) & 1

        try:
            process.send_signal(signal.SIGINT)
            wait_until(lambda: not blocks_ctrl_c(), "the first Ctrl-C to be taken")
            assert "State:\tZ" not in status.read_text()
            process.send_signal(signal.SIGINT)
            wait_until(lambda: "State:\tZ" in status.read_text(), "ctprof to end")
        finally:
            process.kill()
            os.waitpid(tid, any_thread)
        assert process.wait() == 0


def test_bad_parameters_are_named():
    bad = {"start": "soon", "pid": "x", "type": "heat", "flavor": "mint", "rows": 999, "colour": 1}
    bad["marks"] = "xyz"
    with serving(stalling_profile()) as server:
        for name, value in bad.items():
            response = server.request(server.path("api/heatmap", **{name: value}))
            assert response.status == 400 and name.encode() in response.body
        assert server.request(server.path("api/heatmap", column_ns=0)).status == 400
    with serving(write("p.folded", "a 1")) as server:
        response = server.request(server.path("profile.pb.gz", start=1))
        assert response.status == 400 and b"--timeline" in response.body


def test_pprof_fetches_a_selection():
    with serving(stalling_profile()) as server:
        address = server.address("profile.pb.gz", start=4.2, end=4.4, comm="app")
        text = run(pprof_path(), "-top", address).stdout
        kept = server.get("profile.pb.gz", start=4.2, end=4.4, timeline=1)
    assert "Total samples = 200ms" in text and "rebuild" in text and "serve" not in text
    assert report(write("kept.pb.gz", kept), "--view=info")["has_times"]


def test_pprof_fetches_code_without_names():
    profile = message_class()(string_table=["", "samples", "count"])
    profile.sample_type.add(type=1, unit=2)
    profile.mapping.add(id=1, memory_start=4096, memory_limit=8192)
    profile.location.add(id=1, mapping_id=1, address=4100)
    profile.sample.add(location_id=[1], value=[5])
    with serving(write("bare.pb", profile.SerializeToString())) as server:
        address = server.address("profile.pb.gz")
        text = run(pprof_path(), "-top", address).stdout
    assert "of 5 total" in text


def test_the_pprof_option_hands_over_any_format_and_cleans_up():
    script = 'echo "$@" >words; for last; do :; done; cp "$last" given.pb.gz'
    Path("scratch").mkdir()
    env = fake_program("pprof", script) | {"TMPDIR": "scratch"}
    done = ctprof(
        "view", write("perf.txt", PERF_SCRIPT), "--pprof", "--pid=10", "--base=perf.txt", env=env
    )
    words = Path("words").read_text().split()
    assert words[1:3] == ["-no_browser", "-taghide=."]
    assert words[3].startswith("-diff_base=scratch/") and not done.stdout
    assert count(load("given.pb.gz").samples) == 2 and not os.listdir("scratch")


def test_pprof_compares_with_a_base_of_other_sample_types():
    env = fake_program("pprof", f'shift 2; exec {pprof_path()} -symbolize=none -top "$@" >top')
    for base in (stalling_profile(), write("b.folded", "main;launch 6")):
        ctprof("view", waiting_profile(), "--pprof", "--base", base, env=env)
        assert "launch" in Path("top").read_text()
    heap = write("heap", pprof_bytes([(["main"], [1], {})], [("space", "bytes")]))
    done = ctprof("view", heap, "--pprof", "--base=b.folded", env=env, status=1)
    assert "no sample type in common" in done.stderr


def test_html_replaces_a_page_but_no_profile():
    for name in ("a.folded", "b.folded", "c.html"):
        write(name, "main 1\n")
    os.symlink("a.folded", "link.html")
    for arguments in (
        ["--html", "a.folded", "b.folded"],
        ["--html", "link.html", "b.folded"],
        ["c.html", "--html", "./c.html"],
        ["a.folded", "--base=c.html", "--html=c.html"],
    ):
        assert "out.html" in ctprof("view", *arguments, status=2).stderr
    assert {path.read_text() for path in Path().iterdir()} == {"main 1\n"}
    for page in ("c.html", write("empty", ""), "empty"):
        ctprof("view", "a.folded", "--html", page)
        assert Path(page).read_text().startswith("<!doctype")


def test_a_browser_gets_a_ticket_that_works_once_and_not_the_token():
    env = fake_program("xdg-open", 'echo "$1" >ticket.tmp; mv ticket.tmp ticket') | {
        "DISPLAY": ":99"
    }
    ours, theirs = pty.openpty()
    with running(CTPROF, "view", stalling_profile(), stdout=theirs, env=env), open(
        ours
    ) as terminal:
        os.close(theirs)
        server = Server(terminal.readline().strip())
        wait_until(Path("ticket").exists, "the browser")
        ticket = urlsplit(Path("ticket").read_text().strip())
        assert server.token not in ticket.query and server.request("/open?ticket=0").status == 401
        first, second = (server.request(f"{ticket.path}?{ticket.query}") for _ in range(2))
    assert (first.status, first.getheader("Location"), second.status) == (303, server.url, 401)


def test_a_folder_is_one_timeline_whatever_else_is_in_it():
    folder = agent_folder([0, 1, 3])
    whole = Path(folder, "web-20231114T221320Z.pb.gz").read_bytes()
    for stray in (
        "notes.txt",
        "merged.pb.gz",
        ".web-20231114T230000Z.pb.gz",
        "web-20231114T230000Z.pb.gz.tmp",
    ):
        write(f"{folder}/{stray}", whole)
    write(f"{folder}/web-20231114T235900Z.pb.gz", whole[:40])
    os.mkfifo(f"{folder}/web-20231114T235800Z.pb.gz")
    with serving(folder) as server:
        main = server.api("summary")["main"]
        assert main["hosts"] == ["db-1", "web"] and main["span_ns"] == 240_000 * MS
        assert [w["start"] // (60_000 * MS) for w in main["windows"]] == [0, 0, 1, 1, 3, 3]
        assert "235900Z" in main["notes"][0] and len(main["notes"]) == 1
        assert "Lost samples (the ring was full): 6" in main["comments"]
        assert by_path(server.api("flame", type="samples", start=60, end=240, host="web")) == {
            "app;main;serve_web": 100,
            "app;main;compact": 100,
        }
        heat = server.api(
            "heatmap", type="samples", host="web", columns=4, rows=1, column_ns=60_000 * MS
        )
        assert heat == {"cells": [100, 100, 0, 100], "windows": [0, 100, 0, 100, 0, 100]}
        write("part.pb.gz", server.get("profile.pb.gz", start=180, end=240, timeline=1))
    info = report("part.pb.gz", "--view=info")
    assert not info["has_times"] and info["start_ns"] == EPOCH_NS + 180_000 * MS
    assert "235900Z" in server.stderr


def test_a_folder_of_real_recordings_with_and_without_times(chain):
    if os.geteuid() != 0:
        pytest.skip("sampling needs root")
    Path("agent").mkdir()
    for second, options in enumerate(([], ["--timeline"])):
        ctprof(
            "record", *options, "-o", f"agent/h-20250101T00000{second}Z.pb.gz", "--", chain, "0.2"
        )
    counts = [count(load(path).samples) for path in sorted(Path("agent").iterdir())]
    with serving("agent") as server:
        windows = server.api("summary")["main"]["windows"]
        spans = [{key: f"{window[key]}ns" for key in ("start", "end")} for window in windows]
        assert [window["has_times"] for window in windows] == [False, True]
        assert [server.api("top", type="samples", **span)["total"] for span in spans] == counts


def test_stdin_filters_and_a_chosen_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "--listen" in ctprof("view", stalling_profile(), f"--listen={port}", status=1).stderr
    with open(write("p.cpuprofile", cpuprofile())) as file:
        with serving("-", "--listen", f"localhost:{port}", "--end=1", stdin=file) as server:
            assert (server.host, server.port) == ("localhost", port)
            main = server.api("summary")["main"]
    assert main["sample_types"][0]["total"] == 2 and "--idle" in main["notes"][0]


def test_ctrl_c_ends_it_while_a_client_is_connected():
    with running(CTPROF, "view", stalling_profile(), stderr=subprocess.DEVNULL) as process:
        server = Server(process.stdout.readline().strip())
        with socket.create_connection((server.host, server.port)):
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 0


@pytest.mark.parametrize(
    "arguments, status, said",
    [
        ([], 2, "name a profile"),
        (["--base=p"], 2, "name a profile"),
        (["p", "--html=out.html", "--pprof"], 2, "only one"),
        (["--html", "a.pb.gz", "p"], 2, "out.html"),
        (["p", "--listen=localhost:99999"], 2, "--listen takes"),
        (["missing", "--html=out.html"], 1, "missing"),
        (["p", "--base=missing"], 1, "missing"),
        (["p", "--html=no/out.html"], 1, "no/out.html"),
        (["p", "--start=1"], 1, "--timeline"),
        (["."], 1, "HOST-YYYYMMDDTHHMMSSZ.pb.gz"),
    ],
)
def test_errors(arguments, status, said):
    write("p", pprof_bytes([(["main"], [1], {})]))
    done = ctprof("view", *arguments, status=status)
    assert said in done.stderr and not done.stdout and os.listdir() == ["p"]


def test_other_commands_do_not_load_the_http_library():
    libraries = run("ldd", CTPROF).stdout
    assert "libc.so" in libraries and "microhttpd" not in libraries and "gnutls" not in libraries


def test_a_flavored_table_has_frames_without_a_libtype():
    nodes = {1: {"function_name": "vm", "hit_count": 1, "stack": [{"function_name": "a/B;::run"}]}}
    source = nflxprofile(nodes=nodes, params=["has_node_stack"], samples=[1], time_deltas=[0])
    with serving(write("in", source)) as server:
        (row,) = server.api("top", flavor="java")["functions"]
    assert (row["name"], row["self"]) == ("a.B::run", 1)
