"""What adds up when profiles merge, and what must not."""

import glob
import json
import os
import shutil

import pytest
from formats import (
    EPOCH_NS,
    MS,
    PERF_SCRIPT,
    convert,
    cpuprofile,
    flame,
    folded,
    pprof_bytes,
    random_samples,
    report,
    timed_profile,
    write,
)
from mock_agents import addresses, profile, work
from pprof_file import Profile
from support import EVERY_GO, FIRST_ENVIRONMENT, WORKLOADS, ctprof, run
from viewer import agent_folder

pytestmark = pytest.mark.unprivileged
COUNT, CPU = ("samples", "count"), ("cpu", "nanoseconds")


def busy_second(name, hz, types=(COUNT, CPU)):
    """One second in the function `name`, on a device of that name."""
    period = 10**9 // hz
    values = [1 if kind == COUNT else period for kind in types]
    labels = {"pid": hz, "tid": hz, "device": name}
    samples = [([name], values, labels | {"timestamp": EPOCH_NS + i * period}) for i in range(hz)]
    header = {"time_nanos": EPOCH_NS, "duration_nanos": 10**9, "period": period}
    message = Profile(pprof_bytes(samples, types, **header)).message
    message.period_type.type = len(message.string_table)
    message.period_type.unit = len(message.string_table) + 1
    message.string_table.extend(CPU)
    return write(name, message.SerializeToString())


def assert_equal_times(weights):
    assert weights["fast"] == pytest.approx(weights["slow"], rel=0.002)


@pytest.mark.parametrize("types", [(COUNT, CPU), (COUNT,), (CPU,)])
def test_equal_times_at_different_rates_are_equal(types):
    files = busy_second("fast", 999, types), busy_second("slow", 49, types)
    ctprof("convert", *files, "-o", "merged")
    for inputs in files, ["merged"]:
        assert_equal_times(folded(*inputs))
        assert_equal_times(flame(*inputs))
        assert_equal_times({row["name"]: row["self"] for row in report(*inputs)["functions"]})
        heat = {
            name: report(*inputs, "--view=heatmap", "--rows=1", "--device", name)["maxvalue"]
            for name in files
        }
        assert_equal_times(heat)
        ctprof("convert", *inputs, "-o", "p.nflxprofile")
        assert_equal_times(folded("p.nflxprofile"))
        assert ctprof("report", *inputs, "--view=devices").stdout.count(" 50.0% ") == 2


def test_the_number_of_samples_stays_and_can_be_asked_for():
    files = busy_second("fast", 999), busy_second("slow", 49)
    assert folded(*files, "--sample-type=samples") == {"fast": 999, "slow": 49}
    assert "goes by cpu (nanoseconds)" in ctprof("report", *files, "--view=flame").stderr
    assert folded("fast", busy_second("alike", 1000)) == {"fast": 999, "alike": 1000}


def test_an_event_at_different_rates():
    for name, count in {"fast": 100, "slow": 5}.items():
        lines = (
            f"a 1 1.{i:06}: {1000 // count} cycles:\n\t1 {name} (/a)\n\n" for i in range(count)
        )
        write(name, "".join(lines))
    ctprof("convert", "fast", "slow", "-o", "merged")
    assert folded("fast", "slow") == folded("merged") == {"a;fast": 1000, "a;slow": 1000}
    assert folded("slow") == {"a;slow": 5}


def test_v8_profiles_at_different_intervals():
    for name, count in {"fast": 100, "slow": 5}.items():
        times = {"samples": [3] * count, "timeDeltas": [100_000 // count] * count}
        write(name, cpuprofile() | times)
    assert [row["value"] for row in report("fast", "slow", "--view=threads")["threads"]] == [
        100 * MS
    ] * 2


def test_a_level_is_that_of_each_process_at_its_last():
    types = (("alloc_space", "bytes"), ("inuse_space", "bytes"))

    def window(minute, *samples, host="a"):
        samples = [([name], [10, size], {"pid": pid}) for name, size, pid in samples]
        header = {"time_nanos": EPOCH_NS + minute * 60 * 10**9, "duration_nanos": 60 * 10**9}
        return write(f"{host}{minute}", pprof_bytes(samples, types, [f"# Host: {host}"], **header))

    files = [window(0, ("freed", 5, 1), ("kept", 7, 1), ("ended", 3, 2)), window(1, ("kept", 9, 1))]
    files.append(window(0, ("kept", 100, 1), host="b"))
    for order in (1, -1):
        assert folded(*files[::order], "--sample-type=inuse_space") == {"kept": 109, "ended": 3}
        assert folded(*files[::order], "--sample-type=alloc_space")["kept"] == 30


@pytest.mark.parametrize("go", EVERY_GO)
def test_successive_profiles_of_go(go):
    run(go, "build", "-o", "heap", WORKLOADS / "heap.go", env=FIRST_ENVIRONMENT, timeout=550)
    for process in "ab":
        run("./heap", process)

    def total(pattern, kind, function):
        found = report(*sorted(glob.glob(pattern), reverse=True), "--sample-type", kind)
        return next(row["total"] for row in found["functions"] if row["name"] == function)

    for kind in "inuse_space", "alloc_space":
        assert total("a-heap-*", kind, "main.keep") >> 20 == 48
        assert total("*-heap-*", kind, "main.keep") >> 20 == 96
    assert total("a-*", "goroutine", "main.idle") == 3
    assert total("*-goroutine-[12]*", "goroutine", "main.idle") == 4


def host_profile(host, shift=0, lost=0):
    samples = [
        (names, values, labels | {"host": host, "timestamp": labels["timestamp"] + shift})
        for names, values, labels in random_samples(1)
    ]
    for _, _, labels in samples:
        labels["device"] = "gpu-0" if labels["tid"] == 1 else "cpu"
    comments = [f"Lost samples (buffer full): {lost}"]
    return timed_profile(host, samples, comments=comments, time_nanos=EPOCH_NS + shift)


@pytest.mark.parametrize("order", ["a.gpu a z merged", "a.gpu a merged z", "merged z a a.gpu"])
@pytest.mark.parametrize("keeps_times", [True, False])
def test_a_merge_beside_its_parts_counts_once(order, keeps_times):
    host_profile("a", lost=1), host_profile("z", lost=2)
    ctprof("convert", "a", "--device=gpu-0", "-o", "a.gpu")
    once = convert("a", "z")
    if not keeps_times:
        for sample in once.message.sample:
            del sample.label[-1]
    write("merged", once.message.SerializeToString())
    assert report("merged", "--view=info")["has_times"] == keeps_times
    assert folded(*order.split()) == folded("a", "z")
    losses = [text for text in convert(*order.split()).comments if text[0] != "#"]
    assert losses == ["Lost samples (buffer full): 3"]
    assert "count once" in ctprof("report", *order.split()).stderr


def test_a_file_that_comes_twice_counts_once():
    write("plain", "a 1\n"), write("twin", "a 1\n"), os.symlink("plain", "link")
    assert folded("plain", "./plain", "link") == {"a": 1}
    assert folded("plain", "twin") == {"a": 2}
    shutil.copy(timed_profile("first", [(["f"], [1, MS], {})]), "copy")
    assert folded("first", "copy") == {"f": 1}
    whole = folded(agent_folder(range(3)))
    assert sum(whole.values()) == 600 and folded("agent", *glob.glob("agent/*"), "agent") == whole


def test_overlapping_parts_count_once_and_later_runs_add_up():
    host_profile("a")
    ctprof("convert", "a", "--end=3.06", "-o", "early")
    ctprof("convert", "a", "--start=3.03", "-o", "late")
    once = folded("a")
    assert folded("early", "late") == folded("late", "a") == once
    os.rename("a", "first")
    assert folded("first", host_profile("a", shift=1000)) == {k: 2 * n for k, n in once.items()}


def test_hosts_that_ran_side_by_side_have_one_duration():
    assert convert(agent_folder([0, 1, 5])).message.duration_nanos == 180_000 * MS


def test_unsampled_time_adds_up_and_is_shown():
    def part(name, sampled_ms, *comments):
        return timed_profile(name, [([name], [sampled_ms, sampled_ms * MS], {})], comments=comments)

    part("a", 88, "Unsampled CPU time: 812 ms of 900 ms (90%)"), part("whole", 100)
    part("b", 88, "Unsampled CPU time: 812 ms of 900 ms (90%)")
    assert convert("a", "b").comments[-1:] == ["Unsampled CPU time: 1624 ms of 1800 ms (90%)"]
    assert convert("a", "whole").comments[-1:] == ["Unsampled CPU time: 812 ms of 1000 ms (81%)"]
    for view in "top", "threads", "info":
        found = report("a", "--view", view)
        assert (found["unsampled_cpu_ns"], found["used_cpu_ns"]) == (812 * MS, 900 * MS)
    assert "profile lacks 90.2% of the CPU time" in ctprof("report", "a", "--view=flame").stdout
    assert "base lacks 90.2%" in ctprof("report", "whole", "--base=a").stdout
    assert "812 ms of 900 ms" in ctprof("report", "a", "--view=flame", "--json").stderr


@pytest.mark.parametrize("view", "top flame heatmap threads devices".split())
def test_idle_samples_are_not_dropped_silently(view):
    done = ctprof("report", write("perf", PERF_SCRIPT), "--view", view, "--json")
    assert json.loads(done.stdout) and done.stderr.count("Left out 1 sample (pid 0") == 1


def test_a_glob_over_a_capture(fleet):
    hosts = [fleet.agent(profile(work(30) + work(5, device="gpu-0"))) for _ in range(2)]
    ctprof("capture", "--hosts", addresses(*hosts), "--logdir", "logs")
    (folder,) = glob.glob("logs/plugins/profile/*")
    once = folded(f"{folder}/merged.pb.gz")
    for order in (1, -1):
        assert folded(*sorted(glob.glob(f"{folder}/*"))[::order]) == once


@pytest.mark.parametrize("name", ["all", "whole"])
def test_a_merge_of_successive_recordings_beside_them(name):
    for second in range(3):
        samples = [(["f"], [1 + second, MS], {"pid": 1, "tid": 1})]
        timed_profile(f"part{second}", samples, time_nanos=EPOCH_NS + second * 9000 * MS)
    ctprof("convert", "part0", "part1", "-o", name)
    assert folded(*sorted(glob.glob("*"))) == {"f": 6}
    assert convert(*sorted(glob.glob("*"))).message.duration_nanos == 12_000 * MS


def heap(name, second, *mappings):
    """As Go writes it, with 10 bytes in use."""
    types = (("inuse_space", "bytes"),)
    message = Profile(
        pprof_bytes([(["f"], [10], {})], types, time_nanos=EPOCH_NS + second * 10**9)
    ).message
    message.function[0].filename = len(message.string_table)
    message.string_table.extend(["main.go", "/server", "[vdso]"])
    del message.mapping[:]
    for index, start in enumerate(mappings):
        file = len(message.string_table) - 2 + index
        message.mapping.add(
            id=index + 1, memory_start=start, memory_limit=start + 4096, filename=file
        )
    return write(name, message.SerializeToString())


def test_levels_of_unknown_processes_add_up_with_a_note():
    def found(*files):
        return report(*files)["total"], "were added up" in ctprof("report", *files).stderr

    low, high = 0x400000, 0x7F00 << 32
    assert found(heap("a", 1, low), heap("b", 2, low)) == (20, True)
    assert found(heap("a", 1, high), heap("b", 2, high, high + 2**20)) == (10, False)
    assert found(heap("a", 1, low, high), heap("b", 2, low, high + 2**20)) == (20, False)
    ctprof("convert", "a", "b", "-o", "merged")
    assert found("merged", heap("c", 3, low, high)) == (30, True)


def run_of(name, second, *threads):
    samples = [([name[0]], [count, count * MS], {"pid": 1, "tid": tid}) for tid, count in threads]
    header = {"time_nanos": EPOCH_NS + second * 10**9, "duration_nanos": 10**9}
    return write(name, pprof_bytes(samples, (COUNT, CPU), **header))


def test_a_thread_that_does_the_same_an_hour_later_counts_again():
    assert folded(run_of("f1", 0, (1, 99), (2, 1)), run_of("f2", 3600, (1, 99))) == {"f": 199}


def test_a_merge_beside_some_of_its_parts():
    ctprof("convert", run_of("f", 0, (1, 3)), run_of("g", 9, (1, 4), (2, 1)), "-o", "merged")
    for files in "f merged", "merged f", "g merged", "merged g":
        assert folded(*files.split()) == {"f": 3, "g": 5}
        assert "count once" in ctprof("report", *files.split()).stderr
    ctprof("convert", "f", "g", "--tid=1", "-o", "filtered")
    assert folded("filtered", "g")["g"] >= 5


@pytest.mark.parametrize("files", ["whole early late", "early whole", "late whole", "late early"])
def test_pieces_of_a_wait_count_once(files):
    types = (("off_cpu_samples", "count"), ("off_cpu", "nanoseconds"))
    samples = [(["f"], [1, 1000 * MS], {"pid": 1, "tid": 1, "timestamp": EPOCH_NS})]
    write("whole", pprof_bytes(samples, types, time_nanos=EPOCH_NS, duration_nanos=1000 * MS))
    ctprof("convert", "whole", "--end=0.6", "-o", "early")
    ctprof("convert", "whole", "--start=0.4", "-o", "late")
    assert report(*files.split(), "--sample-type=off_cpu")["total"] == 1000 * MS
    ranges = "--start=0.2", "--end=0.6", "--base-start=0", "--base-end=0.2"
    found = report("whole", *ranges, "--sample-type=off_cpu_samples")
    assert found["functions"][0]["total_change"] == 0


def test_a_copy_of_a_v8_profile_counts_once():
    shutil.copy(write("first", cpuprofile()), "copy")
    assert folded("first", "copy") == folded("first")


def test_folded_stacks_of_mixed_rates_count_in_the_shortest_period():
    assert folded(busy_second("fast", 999), busy_second("slow", 49)) == {"fast": 999, "slow": 999}
