"""ctprof dump: every thread's stack, now."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import (
    CTPROF,
    OWN_PID_NAMESPACE,
    WORKLOADS,
    build,
    cgroup_mount,
    ctprof,
    let_work,
    line_of,
    own_cgroup,
    run,
    running,
    wait_until,
)

RANKS = WORKLOADS / "python/hung_ranks.py"


@pytest.fixture(scope="module")
def waits(programs):
    return build("waits.c", "-pthread", "-fno-ipa-icf", name=programs / "dumped")


def dump(*target):
    return json.loads(ctprof("dump", "--json", *target).stdout)["threads"]


def names(thread):
    return [frame["name"] for frame in thread["frames"]]


def switches(pid):
    statuses = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status")]
    return [line for text in statuses for line in text.splitlines() if "ctxt_switches" in line]


def await_hang(job):
    """On a busy machine, some threads have yet to reach their waits when the job says so."""
    job.stdout.readline()
    stats = list(Path(f"/proc/{job.pid}/task").glob("*/stat"))
    wait_until(lambda: all(") S " in stat.read_text() for stat in stats), "every thread's wait")


def test_each_thread_of_a_hung_program_once_and_none_is_disturbed(waits):
    with running(waits, "hang", 2000, stdin=subprocess.PIPE) as job:
        await_hang(job)
        text = ctprof("dump", "-p", job.pid).stdout
        before = switches(job.pid)
        threads = dump("-p", job.pid)
        assert switches(job.pid) == before
        tids = sorted(map(int, os.listdir(f"/proc/{job.pid}/task")))
    assert [thread["tid"] for thread in threads] == tids and len(tids) == 2004
    assert {(t["pid"], t["comm"], t["state"], t["rank"]) for t in threads} == {
        (job.pid, "dumped", "blocked", None)
    }
    (deep,) = [thread for thread in threads if "stuck_deep" in names(thread)]
    assert names(deep).count("descend") == 301 and deep["frames"][0]["kernel"]
    (frame,) = [f for f in deep["frames"] if f["name"] == "stuck_deep"]
    source = WORKLOADS / "waits.c"
    assert (frame["file"], frame["line"]) == (str(source), line_of(source, "descend(300)"))

    assert text.startswith("2004 threads in 1 process: 0 running, 2004 blocked.")
    headings = [line.split(",")[0] for line in text.splitlines()[1:] if line[:1].isdigit()]
    assert headings[0] == "1 thread blocked: hang"
    assert headings[3:] == ["2001 threads blocked: stuck_on_lock"]
    assert "the same, 299 more times" in text and len(text.splitlines()) < 80


@pytest.mark.statistical
def test_threads_that_run_or_wait_for_a_cpu(waits):
    with running("taskset", "-c", "0", waits, "contend", 60) as job:
        let_work(job.pid, 0.1)
        threads = dump("-p", job.pid)
    # The main thread has ended.
    assert [(t["state"], "spin" in names(t)) for t in threads] == [("running", True)] * 2


@pytest.mark.statistical
def test_threads_that_switch_all_the_time(waits):
    with running(waits, "mixed", 60) as job:
        let_work(job.pid, 0.1)
        for _ in range(3):
            asker, echo = dump("-p", job.pid)
            assert "mixed" in names(asker) and "echo" in names(echo)


def test_a_stopped_process_stays_so(chain):
    with running(chain, 60) as job:
        let_work(job.pid, 0.1)
        job.send_signal(signal.SIGSTOP)
        stat = Path(f"/proc/{job.pid}/stat")
        wait_until(lambda: ") T " in stat.read_text(), "the stop")
        (thread,) = dump("-p", job.pid)
        assert ") T " in stat.read_text()
    assert thread["state"] == "blocked" and "middle" in names(thread)


@pytest.mark.statistical
def test_the_rank_that_is_unlike_the_others():
    with running(sys.executable, RANKS) as launcher:
        launcher.stdout.readline()
        threads, text = dump("-p", launcher.pid), ctprof("dump", "-p", launcher.pid).stdout
        alone = dump("-p", launcher.pid, "--no-children")
    assert [thread["tid"] for thread in alone] == [launcher.pid]
    places = {
        (t["rank"], t["name"]): next(f["line"] for f in t["frames"] if f["file"] == str(RANKS))
        for t in threads
        if t["rank"]
    }
    assert len(places) == 2 * 11 and {t["program"] for t in threads} == {RANKS.name}
    assert places["7", "MainThread"] == line_of(RANKS, "the late one")
    assert places["10", "MainThread"] == line_of(RANKS, "the others")
    assert places["0", "loader \x1b[2J"] == line_of(RANKS, "the loader")

    late = text.index("MainThread of hung_ranks.py; rank 7; tid")
    assert late < text.index("MainThread of hung_ranks.py; rank 0, 1, 2, 3, 4, 5, 6, 8, 9, 10; tid")
    assert "11 threads blocked: load, in" in text and "\x1b" not in text
    assert "Py_BytesMain" not in text and "Py_BytesMain" in names(alone[0])


def test_a_python_that_waits_for_its_threads_to_end():
    script = "import threading, time; threading.Thread(target=time.sleep, args=[60]).start()"
    with running(sys.executable, "-c", script) as job:
        wanted = "1 thread blocked: _shutdown, in Lock.acquire"
        wait_until(lambda: wanted in ctprof("dump", "-p", job.pid).stdout, wanted)


def test_one_thread_or_a_cgroup(waits):
    with own_cgroup(cgroup_mount()) as group:
        assert "no threads" in ctprof("dump", "--cgroup", group, status=1).stderr
        with running(waits, "hang", stdin=subprocess.PIPE) as job:
            (group / "cgroup.procs").write_text(str(job.pid))
            await_hang(job)
            threads = dump("--cgroup", group)
            assert dump("-t", threads[2]["tid"]) == threads[2:3]
    assert [thread["pid"] for thread in threads] == [job.pid] * 4


def test_a_shell_that_dumps_itself_in_a_pid_namespace():
    done = run(*OWN_PID_NAMESPACE, "sh", "-c", f"{CTPROF} dump -p $$ --json; :")
    (shell,) = json.loads(done.stdout)["threads"]
    assert (shell["pid"], shell["comm"], shell["state"]) == (1, "sh", "blocked")


def test_wrong_usage_and_no_privileges():
    assert "say what to dump" in ctprof("dump", status=2).stderr
    assert "there is no process" in ctprof("dump", "-p", 4194305, status=1).stderr
    with running("sleep", 60) as job:
        drop = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
        assert "CAP_BPF" in run(*drop, CTPROF, "dump", "-p", job.pid, status=1).stderr
