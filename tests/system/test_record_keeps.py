"""`record` loses no work and no earlier file, shows nothing to others, and exits as it fared."""

import fcntl
import json
import os
import pty
import re
import shutil
import stat
import subprocess
import termios
from pathlib import Path

import pytest
from pytest import approx
from samplers import AS_NOBODY, as_nobody, container
from support import (
    CTPROF,
    OWN_PID_NAMESPACE,
    count,
    ctprof,
    let_work,
    load,
    pprof,
    record,
    run,
    running,
    under_sudo,
    wait_until,
)


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def test_a_second_recording_keeps_the_first(chain):
    ctprof("record", "--", chain, 0.05)
    first = Path("ctprof.pb.gz").read_bytes()
    ctprof("record", "--", "./absent", status=1)
    assert not Path("ctprof.pb.gz.old").exists()
    said = ctprof("record", "--", chain, 0.05).stderr
    assert Path("ctprof.pb.gz.old").read_bytes() == first != Path("ctprof.pb.gz").read_bytes()
    assert "ctprof.pb.gz.old" in said
    for _ in range(2):
        ctprof("record", "-o", "named.pb.gz", "--", chain, 0.01)
    assert not Path("named.pb.gz.old").exists()


def test_the_output_may_not_be_the_program(chain):
    program = shutil.copy(chain, "./program")
    ctprof("record", "-o", program, "--", program, status=1)
    with running(program, 60) as target:
        let_work(target.pid, 0.02)
        ctprof("record", "-o", program, "-p", target.pid, "-d", 0.1, status=1)
    assert Path(program).read_bytes() == chain.read_bytes()


def test_only_a_profile_of_the_callers_own_processes_is_open_to_others(chain):
    def modes(*arguments, **options):
        for name in ("out.pb.gz", "stats.json"):
            Path(name).unlink(missing_ok=True)
        record(*arguments, umask=0o022, **options)
        return {mode("out.pb.gz"), mode("stats.json")}

    Path().chmod(0o777)
    assert modes("--", chain, 0.05) == modes("--", chain, 0.05, env=under_sudo()) == {0o644}
    assert modes("--", *AS_NOBODY, chain, 0.05) == {0o600}
    assert modes("--as-root", "--", chain, 0.05, env=under_sudo()) == {0o600}
    assert modes("-a", "-d", 0.05, prefix=OWN_PID_NAMESPACE) == {0o600}
    with container() as inside:
        assert modes("--sampler", "perf", "--", *AS_NOBODY, chain, 0.5, prefix=inside) == {0o600}
        script = "for i in $(seq 200); do /bin/true; done"
        assert modes("--sampler", "perf", "--", "sh", "-c", script, prefix=inside) == {0o644}


def test_another_users_process_is_private_also_when_idle_or_on_stdout():
    with running(*AS_NOBODY, "sh", "-c", "echo; exec sleep 60") as target:
        target.stdout.readline()
        record("-p", target.pid, "-d", 0.05, "--per-device", "devices", umask=0o022)
    assert (mode("out.pb.gz"), mode("devices")) == (0o600, 0o700)
    with running("sleep", 60) as target:
        script = f"umask 022; {CTPROF} record -p {target.pid} -d 0.05 -o - >piped.pb.gz"
        run("sh", "-c", script, env=under_sudo())
    assert mode("piped.pb.gz") == 0o600


def test_attempts_go_on_until_there_are_samples_or_fail(chain):
    with running("sh", "-c", f"read line; exec {chain} 30", stdin=subprocess.PIPE) as target:
        command = [CTPROF, "record", "-p", target.pid, "-d", "300ms", "--attempts"]
        failed = run(*command, 2, status=1).stderr
        run(*command, 1, status=1)
        with running(*command, 100, stderr=subprocess.PIPE) as tool:
            said = tool.stderr.readline()
            assert said == "Attempt 1 of 100 caught no samples. Recording again.\n"
            target.stdin.close()
            assert "Attempt 99" not in tool.stderr.read() and tool.wait() == 0
    assert "Attempt 2 of 2 caught no samples.\nRecorded no samples" in failed
    profile = load("ctprof.pb.gz")
    assert count(profile.samples) and profile.message.duration_nanos < 0.59e9
    assert "with -d" in ctprof("record", "-p", 4194305, "--attempts", 2, status=2).stderr


def test_a_stopped_terminal_holds_up_neither_the_sampling_nor_the_file(chain):
    master, terminal = pty.openpty()
    options = {
        "stderr": terminal,
        "env": os.environ | {"TERM": "xterm"},
        "preexec_fn": lambda: fcntl.ioctl(terminal, termios.TIOCSCTTY, 0),
    }
    with running(chain, 60) as target:
        command = [CTPROF, "record", "-p", target.pid, "-d", 1.5, "-o", "out.pb.gz"]
        with running(*command, **options) as tool:
            said = os.read(master, 4096)
            termios.tcflow(terminal, termios.TCOOFF)
            wait_until(Path("out.pb.gz").exists, "the profile")
            termios.tcflow(terminal, termios.TCOON)
            while b"Open it with" not in said:
                said += os.read(master, 4096)
            assert tool.wait() == 0
    os.close(master), os.close(terminal)
    assert b"Ctrl-C stops" in said and b"Recorded" in said
    assert load("out.pb.gz").message.duration_nanos / 1e9 == approx(1.5, abs=0.4)


@pytest.mark.parametrize("limit", ["--as", "--data"])
def test_what_there_is_gets_written_when_memory_runs_short(timers, limit):
    events = "page-faults,minor-faults,major-faults,cs,migrations,alignment-faults,emulation-faults"
    with running(timers, "split", 100, 1000000) as target:
        options = ["--timeline", "-F", 19997, "-e", events, "-o", "out.pb.gz", "-p", target.pid]
        with running(CTPROF, "record", *options, stderr=subprocess.PIPE) as tool:
            let_work(target.pid, 0.6)
            status = Path(f"/proc/{tool.pid}/status").read_text()
            used = int(
                re.search(r"VmSize:\s*(\d+)" if limit == "--as" else r"VmData:\s*(\d+)", status)[1]
            )
            run("prlimit", "--pid", tool.pid, f"{limit}={(used << 10) + (4 << 20)}")
            assert tool.wait(60) == 1
            assert "cut short: memory ran short" in tool.stderr.read()
    profile = load("out.pb.gz")
    assert count(profile.within("split")) > 2000
    assert "Cut short: memory ran short" in profile.comments


def test_waits_are_not_among_its_samples(timers):
    profile = record("--off-cpu", "--", timers, "job", 0.5, 10_000_000)
    waits = profile.total(of="off_cpu_samples")
    assert waits > 20 and f"Recorded {profile.total()} samples and {waits} waits" in profile.stderr


@pytest.mark.statistical
def test_an_ordinary_users_profile_says_what_it_lacks(timers, chain):
    profile = record("--", timers, "short_threads", 2, 1_000_000, prefix=as_nobody())
    used, unsampled = float(profile.stdout), profile.stats["unsampled_cpu_ns"] / 1e9
    assert unsampled + profile.total(of="cpu") / 1e9 == approx(used, rel=0.25)
    assert unsampled > used / 2 and "The profile lacks" in profile.stderr
    assert "Unsampled CPU time" in pprof("-top", "out.pb.gz", status=None)
    assert json.loads(ctprof("report", "--json", "out.pb.gz").stdout)["unsampled_cpu_ns"] > 0
    assert record("--", chain, 0.5, prefix=as_nobody()).stats["unsampled_cpu_ns"] == 0
