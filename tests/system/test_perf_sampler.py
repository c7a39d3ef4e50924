"""The perf sampler: for an ordinary user, as root, and on old kernels."""

import json
import os
import shutil
import signal
from collections import Counter
from pathlib import Path

import pytest
from agents import agent, await_windows, seconds_in, windows
from pytest import approx
from samplers import (
    AS_NOBODY,
    as_nobody,
    as_on_an_old_kernel,
    as_on_debian_12,
    build_pressure,
    container,
    require_perf_cgroups,
)
from support import (
    CHAIN,
    CTPROF,
    assert_chain,
    assert_lines,
    assert_share,
    cgroup_mount,
    let_work,
    load,
    own_cgroup,
    record,
    run,
    running,
    wait_for_command,
    wait_until_sampling,
)

PERF = ("--sampler", "perf")


def refusal(*arguments, prefix=()):
    return run(*prefix, *as_nobody(), CTPROF, "record", *arguments, status=1).stderr


def test_an_ordinary_user_gets_whole_stacks_and_is_told_the_limits(chain):
    profile = record("--", chain, prefix=as_nobody())
    assert_chain(profile, *CHAIN)
    assert_lines(profile)
    assert profile.stats["sampler"] == "perf" and profile.labels("comm") == {"chain"}
    assert profile.stats["unwound_in_user_space"] == profile.stats["samples"]
    assert not any(mapping.file.startswith("[kernel") for mapping in profile.mappings)
    assert profile.stderr.startswith("Using the perf sampler: BPF takes sudo")
    assert "Short tasks are undercounted" in profile.stderr and "in the kernel" in profile.stderr
    assert "# Sampler: perf, in user mode only, short tasks undercounted" in profile.comments


def test_an_ordinary_users_children_delay_cpus_and_times(chain):
    cpus = sorted(os.sched_getaffinity(0))
    script = (
        f"sleep 0.6; taskset -c {cpus[0]} {chain} 0.2 & taskset -c {cpus[-1]} {chain} 0.2; wait"
    )
    options = [*PERF, "--timeline", "--cpu", cpus[-1], "--delay", "0.05"]
    profile = record(*options, "--", "sh", "-c", script, prefix=as_nobody())
    assert_chain(profile, *CHAIN)
    assert profile.labels("cpu") == {cpus[-1]} and "Using the perf" not in profile.stderr


def test_an_ordinary_users_thread_with_its_offspring(tasks):
    prefix = as_nobody()
    with running(*AS_NOBODY, tasks, "two_threads", 25) as target:
        profile = record("-t", int(target.stdout.readline()), prefix=prefix)
    assert profile.labels("thread") == {"chosen", "offspring"}
    assert profile.labels("comm") == {"tasks"}


def test_an_ordinary_users_program_that_is_gone(chain):
    prefix, program = as_nobody(), Path(shutil.copy(chain, "gone")).resolve()
    with running(*AS_NOBODY, program, 60) as target:
        let_work(target.pid, 0.05)
        program.unlink()
        profile = record("-p", target.pid, "-d", "0.5", prefix=prefix)
    assert_chain(profile, *CHAIN, least=30)


def test_threads_born_while_we_attach_count_once():
    command = [*as_nobody(), CTPROF, "record", "-o", "out.pb.gz", "-p"]
    with running(*AS_NOBODY, build_pressure(), "born_meanwhile", stdin=-1) as target:
        target.stdout.readline()
        said = refusal("-p", target.pid, prefix=["prlimit", "--nofile=200"])
        assert "ulimit -Hn" in said and "-t" in said
        with running(*command, target.pid) as tool:
            print(tool.pid, file=target.stdin, flush=True)
            wait_until_sampling(tool.pid)
            print(file=target.stdin, flush=True)
            assert tool.wait(60) == 0
    counts = Counter()
    for sample in load("out.pb.gz").within("latecomer"):
        counts[sample.labels["tid"]] += sample.values["samples"]
    assert len(counts) == 60 and sum(count > 15 for count in counts.values()) <= 2


@pytest.mark.statistical
def test_an_ordinary_users_page_faults(tasks):
    profile = record("-e", "faults", "--", tasks, "touch_pages", 30000, prefix=as_nobody())
    faults = profile.total(lambda s: s.has("main", "touch_pages"), "page-faults")
    assert faults == approx(30000, rel=0.25)
    assert "the totals of -e are estimates" in profile.stderr


def test_what_an_ordinary_user_may_not_do_names_the_remedy(chain):
    with running(chain, 60) as target:
        assert "another user's" in (said := refusal("-p", target.pid)) and "sudo" in said
    assert "kernel.perf_event_paranoid=0" in refusal("-a")
    assert "kernel.perf_event_paranoid=1" in refusal("-e", "cs", "--", "true")
    assert "--off-cpu needs BPF" in refusal("--off-cpu", "--", "true")
    assert "ulimit -l" in refusal("--buffer-size", "1G", "--", "true")
    assert os.listdir() == ["ctprof"]


def test_without_locked_memory_the_buffers_shrink(chain):
    profile = record("-F", 499, "--", chain, prefix=["prlimit", "--memlock=0", *as_nobody()])
    assert_chain(profile, *CHAIN, least=30)


def test_a_stack_deeper_than_the_copy_is_marked():
    command = ["--", build_pressure(), "large_frame"]
    cut = record("--stack-size", "8K", *command, prefix=as_nobody())
    assert_share(
        cut.within("below_large_frame"),
        lambda s: s.names[-2:] == ["large_frame", "[incomplete: deeper than perf's copy]"],
    )
    assert "--stack-size" in cut.stderr
    whole = record("--stack-size", "32K", *command, prefix=as_nobody())
    assert_chain(whole, "main", "large_frame", "below_large_frame")


@pytest.mark.statistical
def test_losses_count_even_if_no_sample_follows_them(chain):
    command = [CTPROF, "record", "-F", 4999, "--stats", "stats.json", "-o", "out.pb.gz", "--"]
    script = f"read go; exec {chain} 0.5"
    with running(*as_nobody(), *command, "sh", "-c", script, stdin=-1) as tool:
        wait_for_command(tool.pid)
        tool.send_signal(signal.SIGSTOP)
        print(file=tool.stdin, flush=True)
        used = float(tool.stdout.readline())
        tool.send_signal(signal.SIGCONT)
        assert tool.wait(60) == 0
    stats = json.loads(Path("stats.json").read_text())
    assert stats["lost_by_reason"]["buffer full"] > 1000
    assert (load("out.pb.gz").total() + stats["lost"]) / 4999 == approx(used, rel=0.15)


@pytest.mark.statistical
def test_as_root_short_tasks_count_and_bystanders_do_not(chain, tasks):
    beside = f'{chain} 60 & "$@"'
    with container() as inside:
        profile = record(
            *[*PERF, "-F", 199, "--", tasks, "fork_from_thread", 300],
            prefix=[*inside, "sh", "-c", beside, "sh"],
        )
    assert profile.labels("comm") == {"tasks"} and "undercounted" not in profile.stderr
    assert_chain(profile, "start_thread", "fork_children", "in_child", "leaf", least=70)
    assert any(mapping.file == "[kernel.kallsyms]" for mapping in profile.mappings)


@pytest.mark.statistical
def test_as_root_execs_and_exits_leave_stacks_whole(chain):
    with container() as inside:
        script = f"for i in $(seq 150); do {chain} 0.001; done"
        profile = record(*PERF, "--", "sh", "-c", script, prefix=inside)
    assert_chain(profile, *CHAIN)
    assert {sample.labels["comm"] for sample in profile.within("inner")} == {"chain"}
    assert_share(profile.samples, lambda s: not s.is_marked, 0.93)


def test_as_root_a_child_forked_in_a_gap_is_found(chain, tasks):
    Path("target.sh").write_text(
        f"""
        read go < go; taskset -c 0 sh -c '{tasks} map_storm 30000 > mapped & read _ < mapped
        kill $!; {chain} 60 & echo > started; sleep 1'
        """
    )
    script = f"""
        mkfifo go mapped started
        {CTPROF} record --sampler perf -o out.pb.gz -- sh target.sh & tool=$!
        exec 3> go # returns once the command runs
        kill -STOP $tool; echo >&3; read _ < started; sleep 0.1; kill -CONT $tool; wait $tool
    """
    with container() as inside:
        assert "/proc was read again" in run(*inside, "sh", "-ec", script).stderr
    assert_chain(load("out.pb.gz"), *CHAIN, share=0.5, least=20)


def test_a_cgroup(chain):
    require_perf_cgroups()
    with own_cgroup(cgroup_mount()) as cgroup, running(chain, 60) as member, running(chain, 60):
        (cgroup / "cgroup.procs").write_text(str(member.pid))
        profile = record(*PERF, "--cgroup", cgroup, "-d", "0.7")
    assert profile.labels("pid") == {member.pid} and cgroup.name in profile.labels("cgroup").pop()
    assert_chain(profile, *CHAIN, least=50)


def test_an_old_kernel(chain):
    with container() as inside:
        prefix = [*inside, *as_on_an_old_kernel()]
        profile = record("--", "sh", "-c", f"{chain}; exit 3", prefix=prefix, status=3)
        assert "Using the perf sampler: this kernel runs no BPF" in profile.stderr
        assert_chain(profile, *CHAIN)
        assert_lines(profile)
        said = run(*prefix, CTPROF, "record", "--sampler", "bpf", "-a", status=1).stderr
        assert "CONFIG_BPF" in said
        script = f'{chain} 60 & "$@"'
        profile = record("-a", "-d", "0.5", prefix=[*prefix, "sh", "-c", script, "sh"])
        assert_chain(profile, *CHAIN, least=30)


def test_bpf_is_not_loaded_where_it_can_lock_up_the_host(chain):
    if "__check_object_size" not in Path("/proc/kallsyms").read_text():
        pytest.skip("this needs a kernel with CONFIG_HARDENED_USERCOPY")
    with container() as inside:
        prefix = [*inside, *as_on_debian_12("6.1.27-1")]
        profile = record("--", chain, prefix=prefix)
        assert profile.stats["sampler"] == "perf" and "can lock up the host" in profile.stderr
        assert_chain(profile, *CHAIN)
        assert "6.1.36" in run(*prefix, CTPROF, "record", "--off-cpu", "true", status=1).stderr
        assert json.loads(run(*prefix, CTPROF, "doctor", "--json").stdout)["sampler"] == "perf"
        assert "Warning: Linux" in record("--sampler", "bpf", "true", prefix=prefix).stderr
    assert record("true", prefix=as_on_debian_12("6.1.37-1")).stats["sampler"] == "bpf"


def test_without_pidfds_it_ends_with_its_target(chain):
    prefix = [*as_on_an_old_kernel(), *as_nobody()]
    with running(*AS_NOBODY, chain, 60) as target:
        with running(*prefix, CTPROF, "record", "-o", "out.pb.gz", "-p", target.pid) as tool:
            wait_until_sampling(tool.pid)
            let_work(target.pid, 0.2)
            target.kill()
            assert tool.wait(30) == 0
    assert_chain(load("out.pb.gz"), *CHAIN)


def test_a_bad_option_causes_no_fallback():
    done = run(
        "prlimit", f"--as={1 << 30}", CTPROF, "record", "--buffer-size", "1G", "true", status=1
    )
    assert "cannot map the sample buffer" in done.stderr and "perf" not in done.stderr


@pytest.mark.statistical
def test_the_agent(chain):
    require_perf_cgroups()
    with own_cgroup(cgroup_mount()) as cgroup:
        options = ["--dir", "windows", "--interval", "1s", "--listen", "0", "--no-auth"]
        with agent(*PERF, *options, "-F", 199, "--cgroup", cgroup) as sampler:
            script = f"echo $$ > {cgroup}/cgroup.procs; exec {chain} "
            used = float(sampler.run("sh", "-c", script + "0.7"))
            await_windows(len(windows()) + 2)
            assert seconds_in(windows(), "inner") == approx(used, rel=0.2)
            with sampler.running("sh", "-c", script + "60"):
                assert_chain(sampler.pull("seconds=0.7&hz=499"), *CHAIN, least=30)
            assert sampler.metrics()['ctprof_lost_samples_total{reason="throttled"}'] == 0
            assert sampler.stop() == 0
    assert "# Sampler: perf" in windows()[0].comments


def test_monitor_falls_back(chain):
    command = [CTPROF, "monitor", "--level", 2, "--count", 1]
    with container() as inside:
        done = run(
            *inside, *as_on_an_old_kernel(), "sh", "-c", f'{chain} 60 & "$@"', "sh", *command
        )
    assert "Using the perf sampler" in done.stderr and "mix" in done.stdout


def test_bpf_needs_only_two_capabilities(chain):
    with running(*AS_NOBODY, chain, 60) as target:
        profile = record("-p", target.pid, "-d", "0.7", prefix=as_nobody("bpf", "perfmon"))
    assert profile.stats["sampler"] == "bpf"
    assert_chain(profile, *CHAIN, least=50)


def test_an_unreadable_program_is_counted_and_the_user_told(chain):
    program = Path(shutil.copy(chain, "unreadable")).resolve()
    program.chmod(0o711)
    profile = record("--", "sh", "-c", f"{chain} 0.05; {program} 0.05", prefix=as_nobody())
    assert profile.stats["unfollowed_tasks"] == 1
    assert "setuid or not readable" in profile.stderr and "sudo" in profile.stderr
