"""Judges a profile of workloads/java/Calls.java. Each check is for the part of its name."""

import re

from support import WORKLOADS, assert_share, line_of, run

CALLS = WORKLOADS / "java/Calls.java"
UNKNOWN = "[unknown Java method]"
LEAST = 20


def compile_calls(folder):
    run("javac", "-encoding", "UTF-8", "--release", 8, "-d", folder, CALLS)


def java_lines(sample):
    """Root first, with the stubs."""
    return [at.lines[0] for at in reversed(sample.locations) if at.file == "[hotspot]"]


def our_lines(sample):
    """Those of the workload, after `main`."""
    lines = [line for line in java_lines(sample) if line.file == "Calls.java"]
    return [line for line in lines if line.name != "Calls.main"]


def our_names(sample):
    return [line.name.removeprefix("Calls.") for line in our_lines(sample)]


def mixing_in(profile, name):
    return [s for s in profile.within(name) if our_names(s)[-1:] == ["mix"]]


def check_inlined(profile):
    wanted = [
        ("Calls.inlined", line_of(CALLS, "the call of step")),
        ("Calls.step", line_of(CALLS, "the inlined call")),
        ("Calls.mix", line_of(CALLS, "the hot line")),
    ]

    def is_right(sample):
        return sample.is_whole and [(at.name, at.line) for at in our_lines(sample)] == wanted

    samples = [s for s in profile.within("Calls.inlined") if "Budget" not in str(our_names(s))]
    assert_share(samples, is_right, 0.9, LEAST)


def check_printed(profile):
    """Java leaves out the frames of hidden classes, which have no lines."""
    printed = [line.split() for line in reversed(profile.stdout.splitlines())]
    printed = [(name, int(line)) for name, line in printed if name.startswith(("Calls.", "java.u"))]

    def is_right(sample):
        lines = [at for at in java_lines(sample) if at.name.startswith(("Calls.", "java.u"))]
        found = [(at.name, at.line) for at in lines]
        return (
            sample.is_whole
            and found[: len(printed)] == printed
            and "Calls$$Lambda.applyAsLong" in sample.names
        )

    assert len(printed) > 20
    assert_share(mixing_in(profile, "Calls.printAndSpin"), is_right, least=LEAST)


def check_small(profile):
    """Most of these samples are in prologues, epilogues and stubs without a frame."""
    samples = [s for s in profile.samples if any(name.endswith(".area") for name in s.names)]
    wanted = ["small", "rounds", "onlyCaller"]
    assert_share(samples, lambda s: our_names(s)[:-1] == wanted and s.is_whole, 0.995, LEAST)
    assert_share(profile.within("Calls.rounds"), lambda s: our_names(s)[:2] == wanted[:2], 0.995)


def check_stubs(profile):
    samples = [s for s in profile.samples if s.names[:1] == ["jlong_disjoint_arraycopy"]]
    assert_share(samples, lambda s: s.is_whole, 0.99, 0)
    assert_share(profile.within("Calls.stubs"), lambda s: s.is_whole, 0.99, LEAST)


def check_jni(profile):
    def is_right(sample):
        (call,) = our_lines(sample)
        entry = next(name for name in sample.names if name.startswith("Java_java_util_zip"))
        method = java_lines(sample)[-1]
        return (
            sample.is_whole
            and call.line == line_of(CALLS, "the call of deflate")
            and method.file == "java/util/zip/Deflater.java"
            and sample.has(method.name, entry)
        )

    samples = [s for s in profile.samples if "deflate" in s.names]
    assert_share(samples, is_right, least=LEAST)


def check_throwing(profile):
    def is_right(sample):
        return sample.is_whole and our_names(sample) == ["throwing"] + 6 * ["fail"]

    samples = [s for s in profile.within("JVM_FillInStackTrace") if "Calls.fail" in s.names]
    assert_share(samples, is_right, 0.99, LEAST)


def check_deep(profile, name="deep", depth=900):
    wanted = [name, *["descend"] * depth, "spin", "mix"]
    samples = mixing_in(profile, f"Calls.{name}")
    assert_share(samples, lambda s: our_names(s) == wanted and s.is_whole, least=LEAST)


def check_numbers(profile, pattern):
    """Each class or method has a number, which says who calls it."""
    numbers = set()
    for sample in profile.samples:
        found = {int(m[1]) for name in sample.names if (m := re.fullmatch(pattern, name))}
        callers = {"Calls.callEven", "Calls.callOdd"} & set(sample.names)
        if found and callers:
            (number,) = found
            assert callers == {("Calls.callEven", "Calls.callOdd")[number % 2]}
            numbers.add(number)
    assert len(numbers) >= 4


def check_unloading(profile):
    check_numbers(profile, r"Made(\d+)\.\w+")


def check_named(profile):
    samples = [s for s in mixing_in(profile, "Calls.spin") if "java.lang.Thread.run" in s.names]
    names = {"a worker with a name of many words", "größe 函数 🙂"}
    assert {sample.labels["thread"] for sample in samples} == names
    # The JVM renames it at the end, and names are read a little after the samples.
    assert_share(profile.within("Calls.main"), lambda s: s.labels["thread"] == "main", 0.7, LEAST)


PARTS = ["inlined", "printed", "small", "stubs", "jni", "throwing", "deep", "named"]


def check_parts(profile, parts):
    for part in parts:
        globals()[f"check_{part}"](profile)
