"""Rust, Go, and code that a JIT makes."""

import os
import re
from pathlib import Path

import pytest
from support import (
    GO,
    NOBODY,
    OWN_PID_NAMESPACE,
    WORKLOADS,
    assert_chain,
    assert_share,
    build,
    count,
    let_work,
    line_of,
    record,
    run,
    running,
    with_user_stack,
)

FIB = "function fib(n){return n<2?n:fib(n-1)+fib(n-2)}; while(process.cpuUsage().user<12e5)fib(25)"
GO_ROOTS = {
    f"runtime.{name}" for name in ("goexit", "mcall", "mstart", "morestack", "rt0_go", "clone")
}


def contained(script):
    """In a pid namespace and with a /tmp of its own. The working folder is still the test's."""
    return [*OWN_PID_NAMESPACE, "sh", "-ec", f"mount -t tmpfs none /tmp; {script}"]


@pytest.mark.parametrize(
    "flags, smooth, drive",
    [
        ([], r"<shapes::geo::Grid<u64> as shapes::geo::Smooth>::smooth", r"shapes::drive(::<.*>)?"),
        (
            ["-Csymbol-mangling-version=v0"],
            r"<shapes::geo::Grid<u64> as shapes::geo::Smooth>::smooth",
            r"shapes::drive::<shapes::geo::Grid<u64>>",
        ),
    ],
    ids=["default", "v0"],
)
def test_rust(flags, smooth, drive):
    run("rustc", "-O", "-g", *flags, WORKLOADS / "shapes.rs")
    profile = record("--", "./shapes")
    pattern = f"shapes::main\0{drive}\0{smooth}"
    assert_share(
        profile.within("shapes::geo::mix"),
        lambda s: s.is_whole and re.search(pattern, "\0".join(s.user_functions)),
    )


def build_go(source, *flags):
    run(GO, "build", *flags, "-o", "program", WORKLOADS / source, timeout=400)
    return "./program"


@pytest.mark.statistical
@pytest.mark.parametrize(
    "flags", [[], ["-ldflags=-s -w"], ["-buildmode=pie", "-ldflags=-s -w"]], ids=" ".join
)
def test_go(flags):
    profile = record("-F", 2999, "--", build_go("workers.go", *flags))
    chain = ["runtime.goexit", "main.main.func1", "main.(*worker).outer", "main.inner"]
    assert_share(profile.within("main.mix"), lambda s: s.user_functions[:4] == chain, 0.995)
    mix, inner = (
        max(profile.within("main.mix"), key=lambda s: s.values["samples"]).locations[0].lines
    )
    assert (mix.name, mix.file) == ("main.mix", str(WORKLOADS / "workers.go"))
    assert line_of("workers.go", "the hot line") - mix.line in (0, 1)
    assert inner.line == line_of("workers.go", "the call of mix")
    outer = max(profile.within("main.mix"), key=lambda s: s.values["samples"]).locations[1].lines[0]
    assert (outer.start_line, outer.line) == (
        line_of("workers.go", ") outer()"),
        line_of("workers.go", ") outer()") + 1,
    )
    # These run on the thread's stack, and lead back to the goroutine's.
    assert_share(
        profile.within("runtime.copystack"),
        lambda s: s.user_functions[0] == "runtime.goexit",
        0.8,
        10,
    )
    in_vdso = [s for s in profile.samples if s.locations[0].file == "[vdso]"]
    assert_share(in_vdso, lambda s: s.user_functions[0] in GO_ROOTS, 0.8, 10)
    assert_share(with_user_stack(profile), lambda s: s.user_functions[0] in GO_ROOTS, 0.98)


@pytest.mark.statistical
@pytest.mark.parametrize("flags", [[], ["-buildmode=pie"]], ids=" ".join)
def test_go_that_calls_c(flags):
    profile = record("--", build_go("with_c.go", *flags))
    through = ("runtime.goexit", "runtime.main", "main.main", "main.callC")
    assert_share(profile.within("in_c"), lambda s: s.has(*through), 0.95)


@pytest.mark.parametrize("kind", ["map", "dump"])
def test_a_jit_that_reuses_an_address_in_a_container(kind):
    build("places.c")
    profile = record("--", *contained(f"./program jit {kind}"))
    for caller, callee in ("first (jit.js:1)", "under_first"), (
        "second (jit.js:2)",
        "under_second",
    ):
        assert_chain(profile, caller, callee, share=0.9)
        assert_share(profile.within(callee), lambda s: s.has(caller) or s.has("[anonymous code]"))
    assert {at.address for at in profile.locations if at.file == "[jit]"} == {0}


@pytest.mark.statistical
@pytest.mark.parametrize("offset", ["86400", "-1"])
def test_a_jitdump_in_a_time_namespace(offset):
    build("places.c")
    shifted = ["unshare", "--time", "--fork", f"--monotonic={offset}"]
    profile = record("--", *shifted, "./program", "jit", "dump")
    assert_chain(profile, "first (jit.js:1)", "under_first")
    assert_chain(profile, "second (jit.js:2)", "under_second")


@pytest.mark.parametrize(
    "plant, said",
    [
        (f"touch $map; chown {NOBODY} $map; mount -o bind $map $map", "another user's"),
        ("ln -s real $map", "no perf map"),
    ],
)
def test_a_planted_perf_map_is_not_used(plant, said):
    build("places.c")
    profile = record(
        "--", *contained(f"map=/tmp/perf-1.map; chmod 755 /tmp; {plant}; exec ./program jit map")
    )
    assert_chain(profile, "[anonymous code]", "under_first")
    assert said in profile.stderr


def test_a_stale_perf_map_is_not_used(stacks):
    os.link(stacks, "program")
    script = "touch -d 2020-01-01 /tmp/perf-1.map; exec ./program generated_code"
    assert "older than its process" in record("--", *contained(script)).stderr


def test_a_perf_map_from_before_the_recording_is_used():
    program = build("stacks.c", "assembly.S", "-rdynamic", "-DSECONDS=60")
    with running(program, "generated_code") as target:
        let_work(target.pid, 0.02)
        maps = Path(f"/proc/{target.pid}/maps").read_text()
        start = re.search(r"^(\w+)-\w+ r-xp \w+ 00:00 0 *$", maps, re.MULTILINE)[1]
        perf_map = Path(f"/tmp/perf-{target.pid}.map")
        perf_map.write_text(f"{start} 100 compiled_early\n")
        try:
            let_work(target.pid, 0.04)
            for sampler in "bpf", "perf":
                profile = record("--sampler", sampler, "-p", target.pid, "-d", 0.1)
                assert profile.within("compiled_early"), sampler
        finally:
            perf_map.unlink()


@pytest.mark.statistical
@pytest.mark.parametrize("flag", ["--perf-basic-prof", "--perf-prof"])
def test_node(flag):
    profile = record("--", *contained(f"node {flag} --interpreted-frames-native-stack -e '{FIB}'"))
    in_fib = [s for s in profile.samples if any("fib" in name for name in s.names)]
    assert count(in_fib) > 0.5 * profile.total()
    assert_share(in_fib, lambda s: not s.is_marked and "node::Start" in s.names, 0.98)


JAVA = "java -XX:+PreserveFramePointer -XX:CompileCommand=dontinline,Spin::mix -cp ."


def assert_java(profile):
    in_mix = [s for s in profile.samples if any("Spin.mix" in name for name in s.names)]
    assert_share(in_mix, lambda s: s.is_whole and "JavaMain" in s.names, 0.95, 500)


@pytest.mark.statistical
def test_java_with_a_map_written_at_exit():
    run("javac", "-d", ".", WORKLOADS / "Spin.java")
    flags = "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit"
    assert_java(record("--", *contained(f"cp *.class /tmp; cd /tmp; {JAVA} {flags} Spin 2")))


@pytest.mark.statistical
def test_java_with_a_map_asked_for_by_jcmd():
    run("javac", "-d", ".", WORKLOADS / "Spin.java")
    with running(*JAVA.split(), "Spin", 100) as target:
        let_work(target.pid, 1.5)
        run("jcmd", target.pid, "Compiler.perfmap")
        try:
            assert_java(record("--no-java", "-p", target.pid, "-d", "1.5"))
        finally:
            os.unlink(f"/tmp/perf-{target.pid}.map")
            target.terminate()
            target.wait()
