"""Judges a profile of workloads/python/calls.py. Each check takes it and the minor version."""

import re

from support import WORKLOADS, assert_share, count, line_of

CALLS = WORKLOADS / "python/calls.py"
EVALUATION = "_PyEval_EvalFrameDefault"
LEAST = 20


def python_lines(sample):
    """Root first."""
    return [at.lines[0] for at in reversed(sample.locations) if at.file == "[python]"]


def our_names(sample):
    """Of the workloads' functions, without their classes."""
    lines = [line for line in python_lines(sample) if "workloads/python/" in line.file]
    return [line.name.rpartition(".")[2] for line in lines]


def files_between(sample, outer, inner):
    names = [at.lines[-1].name if at.lines else "" for at in sample.locations]
    return {at.file for at in sample.locations[names.index(inner) + 1 : names.index(outer)]}


def spinning_in(profile, part):
    return [s for s in profile.samples if part in our_names(s) and our_names(s)[-1] == "spin"]


def assert_calls(profile, *chain):
    """Samples that spin in the chain's first function have just that chain, up to their root."""
    wanted = ["<module>", *chain, "spin"]
    samples = spinning_in(profile, chain[0])
    assert_share(samples, lambda s: our_names(s) == wanted and s.is_whole, least=LEAST)
    return samples


def check_names_and_lines(profile, minor):
    prefix = "Model." * (minor >= 11)
    wanted = [
        (f"{prefix}__call__", line_of(CALLS, "the call of forward"), line_of(CALLS, "__call__")),
        (f"{prefix}forward", line_of(CALLS, "the call of spin"), line_of(CALLS, "def forward")),
    ]

    def is_right(sample):
        lines = python_lines(sample)
        return (
            [(line.name, line.line, line.start_line) for line in lines[2:4]] == wanted
            and {line.file for line in lines} == {str(CALLS)}
            and sample.has("<module>", "methods", f"{prefix}__call__", f"{prefix}forward", "spin")
        )

    assert_share(spinning_in(profile, "forward"), is_right, least=LEAST)
    assert_calls(profile, "größe", "函数")
    assert_calls(profile, "hot_constructor", "__init__")
    assert all(len(python_lines(s)) == 4 for s in spinning_in(profile, "hot_constructor"))


def check_hot_line(profile, minor):
    hot = line_of(CALLS, "the hot line")
    for outermost in ("<module>", "__init__"):
        samples = [s for s in spinning_in(profile, "spin") if our_names(s)[0] == outermost]
        assert_share(samples, lambda s: python_lines(s)[-1].line == hot, 0.6, LEAST)


def check_callbacks(profile, minor):
    for sample in assert_calls(profile, "callbacks", "compare", "key"):
        assert any("/libc.so" in file for file in files_between(sample, "callbacks", "compare"))
        assert not any("/libc.so" in file for file in files_between(sample, "compare", "spin"))
        assert not any("/libffi" in file for file in files_between(sample, "<module>", "callbacks"))


def check_generators_and_coroutines(profile, minor):
    assert_calls(profile, "generators", "branches", "leaves")
    for sample in assert_calls(profile, "coroutines", "handle", "fetch"):
        assert any("asyncio/base_events.py" in line.file for line in python_lines(sample))


def check_throw_through_a_suspended_generator(profile, minor):
    """It comes after the C code that threw. 3.9 does not link it to its caller."""
    wanted = ["<module>", "throws"] * (minor > 9) + ["relay", "catcher", "spin"]
    samples = spinning_in(profile, "catcher")
    assert_share(samples, lambda s: our_names(s) == wanted, least=LEAST)
    assert all(s.has("relay", "catcher", "spin") for s in samples)


def check_without_gil(profile, minor):
    def is_right(sample):
        line = python_lines(sample)[-1]
        return sample.is_whole and (line.name, line.line) == wanted

    wanted = ("without_gil", line_of(CALLS, "the call without the GIL"))
    assert_share(profile.within("PKCS5_PBKDF2_HMAC"), is_right, least=LEAST)


def check_forks(profile, minor):
    samples = [s for s in spinning_in(profile, "worker") if s.is_whole]
    assert len({sample.labels["pid"] for sample in samples}) >= 10
    assert_share(samples, lambda s: s.has("<module>", "forks", "worker", "spin"), least=LEAST)


def check_recursion(profile, minor):
    assert_calls(profile, "recursion", *["descend"] * 151)


def check_half_entered_frames(profile, minor):
    """Where a frame is taken for its caller's, the builtins in between are in the wrong place."""
    order = ["<module>", "through_c", "call_tiny", "tiny"]

    def is_right(sample):
        names = our_names(sample)
        outer = sample.user_functions[: sample.user_functions.index("through_c")]
        return names == order[: len(names)] and outer[-1] == "<module>"

    assert_share(profile.within("through_c"), is_right, least=LEAST)


def check_reused_code(profile, minor):
    def is_right(sample):
        caller, made = python_lines(sample)[2:4]
        number = re.fullmatch(r"made_(\d+)", made.name)[1]
        is_odd = int(number) % 2
        wanted = (("call_even", "call_odd")[is_odd], f"file_{number}", 2 + is_odd)
        return (caller.name, made.file, made.line) == wanted

    samples = spinning_in(profile, "reuse")
    assert_share(samples, is_right, least=LEAST)
    assert len({python_lines(sample)[3].name for sample in samples}) >= LEAST


def check_interpreter_is_hidden(profile, minor):
    samples = [s for s in profile.samples if python_lines(s)]
    samples = [s for s in samples if minor > 9 or "relay" not in s.names]
    entering = re.compile(r"_PyEval_(Eval|Vector)|_PyFunction_Vectorcall")
    assert_share(samples, lambda s: not any(map(entering.match, s.user_functions)), 0.99)
    assert (
        count(s for s in samples if "[unknown Python function]" in s.names) <= count(samples) / 50
    )


CHECKS = [value for name, value in globals().items() if name.startswith("check_")]
