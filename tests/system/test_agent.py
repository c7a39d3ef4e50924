"""The agent's windows, its folder and its settings."""

import os
import re
import shutil
import signal
import socket
import time
from pathlib import Path

import pytest
from agents import (
    NAME,
    SERVING,
    agent,
    assert_no_gaps,
    await_windows,
    refused,
    seconds_in,
    stored,
    storing,
    windows,
)
from pytest import approx
from support import (
    CHAIN,
    NOBODY,
    assert_lines,
    assert_share,
    build,
    cgroup_mount,
    load,
    own_cgroup,
    run,
    wait_until,
)

HOST = socket.gethostname()


def within(profiles, function):
    return [sample for profile in profiles for sample in profile.within(function)]


@pytest.mark.statistical
def test_windows_meet_and_hold_all_the_time_up_to_sigterm(chain):
    with storing("-F", "499", "--label", "rack=r1,zone=a,b", "--label", "team=x") as running:
        used = float(running.run(chain, 2.2))
        run(chain, 0.2)  # outside its namespace
        assert running.stop() == 0
    profiles = [load(path) for path in stored()]
    assert all(re.fullmatch(NAME, path.name) for path in Path("windows").iterdir())
    assert_no_gaps(profiles)
    assert {p.message.duration_nanos for p in profiles[:-1]} == {10**9}
    assert seconds_in(profiles, "inner") == approx(used, rel=0.06)
    assert len({s.labels["pid"] for s in within(profiles, "inner")}) == 1
    assert_share(within(profiles, "inner"), lambda s: s.has(*CHAIN) and s.is_whole)
    # The later ones have their names from the cache.
    for profile in profiles[:2]:
        assert_lines(profile)
    wanted = {"host": HOST, "rack": "r1", "zone": "a,b", "team": "x", "device": "cpu"}
    assert all(wanted.items() <= s.labels.items() for p in profiles for s in p.samples)
    assert [path.stat().st_mode & 0o777 for path in (Path("windows"), stored()[0])] == [
        0o750,
        0o640,
    ]


@pytest.mark.statistical
def test_a_duty_cycle(chain):
    with storing("--duration", "300ms", "-F", "499") as running:
        with running.running(chain, 60):
            await_windows(3)
    profiles = windows()
    starts = [profile.message.time_nanos for profile in profiles]
    assert {profile.message.duration_nanos for profile in profiles} == {300_000_000}
    assert starts[2] - starts[1] > 600_000_000
    for start, profile in zip(starts, profiles):
        assert all(0 <= time - start < 300_000_000 for time in profile.labels("timestamp"))
    assert profiles[1].total() > 20


@pytest.mark.statistical
def test_a_stopped_agent_catches_up(chain):
    with storing("-F", "499") as running:
        running.run(chain, 0.3)
        os.kill(running.pid, signal.SIGSTOP)
        used = float(running.run(chain, 1.5))
        os.kill(running.pid, signal.SIGCONT)
        running.stop()
    profiles = windows()
    assert_no_gaps(profiles)
    held = sum(p.total(lambda s: s.labels["comm"] == "chain", "cpu") for p in profiles) / 1e9
    assert held == approx(used + 0.3, rel=0.15)


def test_reused_pids_changing_binaries_and_a_fork_storm(tasks):
    versions = [build("chain.c", f"-Dinner=inner_{n}", name=f"version-{n}") for n in range(3)]
    with storing("-F", "499") as running:
        for number, version in enumerate(versions):
            # Replaced at first, and then rewritten in place once its window has been named.
            if number == 1:
                Path("program").unlink()
            await_windows(len(stored()) + 2 * (number == 2))
            shutil.copy(version, "program")
            running.run("./program", 0.2)
            running.run(tasks, "with_pid", 5000)
        running.run(tasks, "fork_children", 400)
        running.stop()
    profiles = windows()
    for number in range(3):
        samples = within(profiles, f"inner_{number}")
        assert_share(samples, lambda s: s.has("middle", f"inner_{number}") and s.is_whole, least=60)
        assert len({sample.labels["pid"] for sample in samples}) == 1
    children = within(profiles, "in_child")
    assert_share(
        [s for s in children if s.labels["pid"] == 5000],
        lambda s: s.has("with_pid", "in_child"),
        least=300,
    )
    assert_share([s for s in children if s.labels["pid"] != 5000], lambda s: s.is_whole, 0.98)


def test_labels_from_the_cgroup_and_only_that_cgroup(chain):
    pod, container = "0a1b2c3d-0000-4111-8222-333344445555", "c0ffee00" * 8
    with own_cgroup(cgroup_mount()) as top:
        pod_path = top / f"kubepods-burstable-pod{pod.replace('-', '_')}.slice"
        path = pod_path / f"cri-containerd-{container}.scope"
        path.mkdir(parents=True)
        try:
            with storing("-F", "499", "--cgroup", top) as running:
                running.run("sh", "-c", f"echo 0 > {path}/cgroup.procs; exec {chain} 0.3")
                running.run(chain, 0.2)
                running.stop()
        finally:
            path.rmdir()
            pod_path.rmdir()
    samples = within(windows(), "inner")
    assert_share(samples, lambda s: (s.labels["pod"], s.labels["container"]) == (pod, container))
    assert all(
        s.labels["cgroup"].endswith(f"/{top.name}/{pod_path.name}/{path.name}") for s in samples
    )


def test_a_second_agent_is_refused_and_a_restart_loses_no_file():
    with storing() as first:
        assert "another agent is using windows" in refused("--dir", "windows", status=1)
        await_windows(1)
        first.stop(signal.SIGKILL)
    for _ in range(3):
        before = {path: path.read_bytes() for path in stored()}
        with storing() as running:
            running.stop()
        assert before.items() <= {path: path.read_bytes() for path in stored()}.items()
    assert all(re.fullmatch(NAME, path.name) and load(path) for path in Path("windows").iterdir())


def plant(name, size=10):
    path = Path("windows") / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(b"x" * size)
    return path


def test_retention_deletes_only_its_own_files():
    own = plant(f"{HOST}-20200101T000000Z.pb.gz")
    others = [
        plant(name)
        for name in (
            "notes.txt",
            "ctprof.pb.gz",
            "other-20200101T000000Z.pb.gz",
            f"{HOST}-2-20200101T000000Z.pb.gz",
            f"{HOST}-20200101T000000Z.pb.gz.bak",
            f"{HOST}-20201399T000000Z.pb.gz",
        )
    ]
    link = Path(f"windows/{HOST}-20200102T000000Z.pb.gz")
    link.symlink_to("notes.txt")
    with storing("--retain", "1500ms", *SERVING) as running:
        wait_until(lambda: running.metrics()["ctprof_stored_windows_total"] >= 4, "four windows")
        assert 1 <= running.metrics()["ctprof_store_files"] <= 3
    assert not own.exists() and link.is_symlink() and all(path.exists() for path in others)
    assert len(list(Path("windows").iterdir())) <= len(others) + 4


def test_max_disk_deletes_the_oldest_first_also_under_an_earlier_name():
    with storing("--label", "host=../old name") as running:
        running.stop()
    assert [path.name[:12] for path in stored()] == ["_._old_name-"]
    assert windows()[0].message.duration_nanos > 0
    now = time.time()
    names = [time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(now - age)) for age in (300, 200, 100)]
    planted = [plant(f"_._old_name-{name}.pb.gz", 100_000) for name in names]
    foreign = plant(f"other-{names[0]}.pb.gz", 1_000_000)
    with storing("--max-disk", "150K") as running:
        running.stop()
    assert [path.exists() for path in planted] == [False, False, True] and foreign.exists()


def test_files_that_are_copied_in_stay_anothers():
    with agent("--dir", "theirs", "--label", "host=other") as running:
        running.stop()
    foreign = plant("other-20200101T000000Z.pb.gz")
    run("cp", "-a", "theirs/.", "windows")
    with storing() as running:
        running.stop()
    assert foreign.exists()


@pytest.mark.statistical
def test_a_cgroup_that_is_made_again_is_sampled_again(chain):
    with own_cgroup(cgroup_mount()) as group, storing("-F", "499", "--cgroup", group) as running:
        group.rmdir()
        wait_until(lambda: "is gone" in running.log, "the notice")
        group.mkdir()
        wait_until(lambda: "is back" in running.log, "the new cgroup")
        running.run("sh", "-c", f"echo 0 > {group}/cgroup.procs; exec {chain} 0.3")
        running.stop()
    assert seconds_in(windows(), "inner") == approx(0.3, rel=0.2)


def test_a_full_disk_leaves_whole_files_and_loses_nothing(chain):
    Path("disk").mkdir()
    mount = ["sh", "-c", 'mount -t tmpfs -o size=256k none disk && exec "$@"', "sh"]
    options = ["--dir", "disk/windows", "--interval", "1s", "-F", 499, *SERVING]
    with agent(*options, prefix=mount) as running:
        disk = Path(f"/proc/{running.pid}/cwd/disk")
        with pytest.raises(OSError, match="No space"):
            (disk / "ballast").write_bytes(bytes(300_000))
        running.run(chain, 0.5)
        wait_until(lambda: running.metrics()["ctprof_store_waiting_windows"] >= 2, "a backlog")
        assert running.get("/healthz")[0] == 200
        assert all(load(path) for path in (disk / "windows").iterdir())
        (disk / "ballast").unlink()
        wait_until(lambda: "being stored again" in running.log, "the backlog to be written")
        profiles = windows(disk / "windows")
        assert running.metrics()['ctprof_lost_windows_total{reason="not stored"}'] == 0

        with pytest.raises(OSError, match="No space"):
            (disk / "ballast").write_bytes(bytes(300_000))
        assert running.stop() == 1
    assert_no_gaps(profiles)
    assert seconds_in(profiles, "inner") == approx(0.5, rel=0.2)
    assert running.log.count("No space left on device") == 2
    assert re.search(r"\d windows? could not be stored", running.log)


def test_a_folder_that_is_removed_is_made_again():
    with storing() as running:
        shutil.rmtree("windows")
        await_windows(1)
        assert "another agent" in refused("--dir", "windows", status=1)
        assert running.stop() == 0


def test_under_sudo_it_writes_as_the_caller(monkeypatch, folder):
    monkeypatch.setenv("SUDO_UID", str(NOBODY))
    monkeypatch.setenv("SUDO_GID", str(NOBODY))
    assert "unless --as-root" in refused("--dir", "windows", status=1)
    with agent("--dir", "root", "--as-root") as running:
        running.stop()
    assert "unless --as-root" in refused("--dir", "root", status=1)
    os.chown(folder, NOBODY, NOBODY)
    with storing() as running:
        running.stop()
    assert [path.stat().st_uid for path in stored("root") + stored()[:1]] == [0, NOBODY]


def test_a_config_file_has_the_keys_of_the_flags_and_they_win(chain):
    lines = [
        "\ufeff# as an editor on Windows saves it",
        "dir = 'my # windows'",
        "",
        "interval: 1h  # overruled",
        "--max_disk=1G",
        "F 250",
        "timeline",
        "insecure = false",
        "label = a=file,c-d=more ; a note",
        "label = b=file",
    ]
    Path("agent.conf").write_bytes("\r\n".join(lines).encode())
    with agent("--interval", "5s", "--config", "agent.conf", "--label", "b=flag") as running:
        running.run(chain, 0.1)
        running.stop()
    assert "at 250 Hz, in windows of 5 s" in running.log
    labels = windows("my # windows")[0].samples[0].labels
    assert (labels["a"], labels["b"]) == ("file", "flag") and "timestamp" in labels
    assert labels["c-d"] == "more"


@pytest.mark.parametrize(
    "line, message",
    [
        ("intervall = 1s", 'there is no setting "intervall"'),
        ("retain = long", "retain takes a time"),
        ("dir", "dir takes a value"),
        ("dir = ~/windows", "written out"),
        ("dir = 'open", "must end with its quote"),
        ("no-auth = maybe", "true or false"),
    ],
)
def test_a_wrong_line_is_named(line, message):
    Path("agent.conf").write_text(f"dir = windows\n{line}\n")
    said = refused("--config", "agent.conf", status=2)
    assert "agent.conf, line 2: " in said and message in said


@pytest.mark.parametrize(
    "options, status, message",
    [
        ("", 2, "say where the profiles go"),
        ("--dir d extra", 2, "only options"),
        ("--dir d --interval 100ms", 2, "1s or more"),
        ("--dir d --duration 2m", 2, "cannot be longer"),
        ("--dir d --max-disk 0", 2, "a size"),
        ("--dir d --max-disk 500", 2, "a size"),
        ("--dir d --retain 7", 2, "as in 7d"),
        ("--config a --config b", 2, "only once"),
        ("--dir d --label nothing", 2, "KEY=VALUE"),
        ("--dir d --label device=x", 2, "ctprof's own"),
        ("--dir d --no-auth", 2, "for --listen"),
        ("--listen 0", 2, "needs --token-file"),
        ("--listen 0 --no-auth --token-file t", 2, "contradict"),
        ("--listen 0 --no-auth --tls-key k", 2, "go together"),
        ("--listen 99999 --no-auth", 2, "--listen takes"),
        ("--listen 0 --token-file missing", 1, "missing"),
        ("--listen 0 --token-file /dev/null", 1, "/dev/null"),
        ("--listen 0 --no-auth --tls-cert /dev/null --tls-key /dev/null", 1, "PEM"),
        ("--config missing", 1, "cannot read missing"),
        ("--dir /dev/null", 1, "not a folder"),
        ("--dir d --cgroup /no/such", 1, "/no/such"),
    ],
)
def test_wrong_usage(options, status, message):
    assert message in refused(*options.split(), status=status)
    assert not Path("d").exists()


def test_what_a_stopped_agent_cannot_take_in_is_counted():
    stacks = build("stacks.c", "assembly.S", "-rdynamic", "-DSECONDS=1.5")
    with storing("-F", "5000", *SERVING) as running:
        with running.running(stacks, "deep", 900) as workload:
            wait_until(lambda: running.metrics()["ctprof_samples_total"] > 1000, "samples")
            os.kill(running.pid, signal.SIGSTOP)
            workload.wait()
        os.kill(running.pid, signal.SIGCONT)
        await_windows(len(stored()) + 3)
        counted = running.metrics()['ctprof_lost_samples_total{reason="buffer full"}']
    told = [
        re.match(r"Lost samples \(buffer full\): (\d+)", c) for p in windows() for c in p.comments
    ]
    assert counted == sum(int(match[1]) for match in told if match) > 0
