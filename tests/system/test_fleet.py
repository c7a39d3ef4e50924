"""`capture` and `monitor` with real samples. Each host is a pid namespace of its own."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from agents import SERVING, agent
from formats import report, write
from support import (
    CHAIN,
    CTPROF,
    NOBODY,
    OWN_PID_NAMESPACE,
    assert_chain,
    cgroup_mount,
    ctprof,
    load,
    own_cgroup,
    run,
    running,
)


def address(host):
    return "%s:%d" % host.address


def hottest(shown, heading):
    """The cells of the first row under each such heading."""
    return [row.split() for row in re.findall(f" {heading}\n(.*)", shown)]


def beside(workload, *options):
    script = f'{workload} > /dev/null & exec "$@"'
    return [*OWN_PID_NAMESPACE, "sh", "-c", script, "sh", CTPROF, "monitor", *options]


def test_capture_and_monitor_ask_real_agents(chain):
    other = shutil.copy(chain, Path("other").resolve())
    os.chmod(write("token", "sesame\n"), 0o600)
    guarded = ("--listen", "0", "--token-file", "token")
    with agent(*guarded) as first, agent(*guarded) as second:
        hosts = ("--hosts", f"{address(first)},{address(second)}")
        assert "--token-file" in ctprof("capture", *hosts, "--logdir", "none", status=1).stderr
        hosts += ("--token-file", "token")
        with first.running(chain, 60), second.running(other, 60):
            shown = ctprof("monitor", *hosts, "--level", 2, "--count", 2, "-d", "500ms").stdout
            ctprof("capture", *hosts, "--logdir", "logs", "--comm", "chain", "--comm", "other")
            narrow = ("--comm", "other", "--max-depth", 1, "--end", "200ms", "--attempts", 1)
            said = ctprof("capture", *hosts, "--logdir", "part", "-d", "300ms", *narrow, status=1)

    (folder,) = Path("logs/plugins/profile").iterdir()
    total = 0
    for host, name in ((first, "chain"), (second, "other")):
        stem = folder / address(host).replace(":", "_")
        profile = load(f"{stem}.pb.gz")
        total += profile.total()
        assert_chain(profile, *CHAIN)
        assert (profile.labels("comm"), profile.labels("host")) == ({name}, {address(host)})
        events = report("--view", "events", f"{stem}.trace.json.gz")["events"]
        assert set(CHAIN) <= {event["name"] for event in events}
        assert re.search(rf"^{address(host)} .* \d+  {name}$", shown, re.M)
        assert re.search(rf"^{address(host)} .*  mix$", shown, re.M)
    assert load(folder / "merged.pb.gz").total() == total

    assert f"{address(first)} is missing after 1 attempt: no samples" in said.stderr
    part = load(*Path("part").rglob("merged.pb.gz"))
    assert part.message.duration_nanos == 200 * 10**6 and part.labels("comm") == {"other"}
    assert all(len(sample.locations) == 2 and sample.is_marked for sample in part.samples)


def test_monitor_outlives_an_agents_restart():
    with agent(*SERVING) as first:
        with running(CTPROF, "monitor", "--hosts", address(first), "-d", "100ms") as tool:
            assert any("from 1 of 1" in line for line in tool.stdout)
            first.stop()
            assert any("down: cannot connect" in line for line in tool.stdout)
            with agent("--listen", address(first), "--no-auth"):
                assert any("from 1 of 1" in line for line in tool.stdout)


@pytest.mark.statistical
def test_monitor_samples_this_host(chain):
    outsider = shutil.copy(chain, Path("outsider").resolve())
    with running(outsider, 60):
        done = run(*beside(f"{chain} 60", "--level", 2, "--count", 3, "-d", "500ms"))
    counts = re.findall(r"^(\d+) samples? in 0.5 s, from 1 of 1 host$", done.stdout, re.M)
    assert len(counts) == 3 and "outsider" not in done.stdout and not done.stderr
    host, device, _, cpus, *_ = hottest(done.stdout, "model")[-1]
    assert (host, device) == (os.uname().nodename, "cpu")
    assert abs(float(cpus) - int(counts[-1]) / 99 / 0.5) < 0.011
    assert hottest(done.stdout, "process")[-1][-2:] == ["2", "chain"]
    assert hottest(done.stdout, "function")[-1][-1] == "mix"


def test_monitor_samples_a_cgroup(chain):
    outsider = shutil.copy(chain, Path("outsider").resolve())
    with own_cgroup(cgroup_mount()) as group, running(chain, 60) as inside, running(outsider, 60):
        (group / "cgroup.procs").write_text(str(inside.pid))
        shown = ctprof("monitor", "--cgroup", group, "--level", 2, "--count", 1).stdout
    assert re.findall(r"^\S+ +(\S+) +\S+ +(\d+)  (\w+)$", shown, re.M) == [
        ("100.0%", str(inside.pid), "chain")
    ]


def test_a_signal_ends_it_without_a_short_round():
    with running(*beside("true", "-d", "700ms")) as tool:
        assert "in 0.7 s" in tool.stdout.readline()
        pid = Path(f"/proc/{tool.pid}/task/{tool.pid}/children").read_text()
        os.kill(int(pid), signal.SIGTERM)
        assert set(re.findall(r" in (\S+) s", tool.stdout.read())) <= {"0.7"}
        assert tool.wait(30) == 0


def test_refusals_on_this_host(folder):
    def refused(*options, status):
        return run(*beside("true", "--count", 1, *options), status=status).stderr

    assert "no-such.slice" in refused("--cgroup", "no-such.slice", status=1)
    assert "absent" in refused("--drivers", "absent", status=1)
    assert "need --hosts" in refused("--token-file", "token", status=2)
    tool = shutil.copy(CTPROF, folder)
    unprivileged = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    assert "sudo" in run(*OWN_PID_NAMESPACE, *unprivileged, tool, "monitor", status=1).stderr


@pytest.mark.statistical
def test_blocked_time_is_not_shown_as_cpu_time(chain):
    sleeper = shutil.copy(shutil.which("sleep"), Path("sleeper").resolve())
    naps = ("sh", "-c", f"while :; do {sleeper} 0.05; done")
    with agent(*SERVING, "--off-cpu") as waiting, agent(*SERVING) as plain:
        hosts = ("--hosts", f"{address(waiting)},{address(plain)}")
        with waiting.running(chain, 60), waiting.running(*naps), plain.running(chain, 60):
            ctprof("capture", *hosts, "--logdir", "logs")
            asked = ("--hosts", address(waiting), "--level", 2, "--count", 1)
            shown = ctprof("monitor", *asked).stdout
    (folder,) = Path("logs/plugins/profile").iterdir()
    own = [load(folder / f"{address(host).replace(':', '_')}.pb.gz") for host in (waiting, plain)]
    merged = load(folder / "merged.pb.gz")

    def total(kind, *profiles):
        return sum(sample.values.get(kind, 0) for each in profiles for sample in each.samples)

    assert total("off_cpu", own[0]) > 0
    for kind in ("samples", "cpu", "off_cpu"):
        assert total(kind, merged) == total(kind, *own)
    assert hottest(shown, "process")[0][-1] == "chain"
    trace = folder / f"{address(waiting).replace(':', '_')}.trace.json.gz"
    events = report("--view", "events", trace)["events"]
    assert all(event["duration_us"] < 40_000 for event in events if "nanosleep" in event["name"])
