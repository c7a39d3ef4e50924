"""What the shim's file needs of its process, and its declarations against the real CUPTI."""

import re
from pathlib import Path

import pytest
from imitation import cuda_program
from shim_reader import CALL_FAILED, CUDA, SHIM, job
from support import TOP, WORKLOADS, build, run

pytestmark = pytest.mark.unprivileged

# The version of each record that CUPTI 11.8 writes.
OLDEST = {"Kernel": 8, "Memcpy": 5, "MemcpyPtoP": 4, "Memset": 4, "Device": 4}
MOVED_IN_2_34 = {
    *"pthread_create pthread_getcpuclockid dladdr dlclose dlerror dlopen dlsym".split()
}


def test_it_needs_only_glibc_2_17():
    dynamic = run("readelf", "-dW", SHIM).stdout
    needed = set(re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic))
    assert needed - {"ld-linux-aarch64.so.1"} == {"libc.so.6", "libdl.so.2", "libpthread.so.0"}
    assert "NODELETE" in dynamic and not re.search("RUNPATH|RPATH|STATIC_TLS|RELR", dynamic)
    symbols = re.findall(r" U (\w+)(?:@GLIBC_(\S+))?", run("nm", "-D", SHIM).stdout)
    assert {name for name, version in symbols if not version} == MOVED_IN_2_34
    assert max(tuple(map(int, v.split("."))) for _, v in symbols if v) <= (2, 17)


def test_it_exports_only_its_entry_points_and_can_be_unwound():
    exported = run("nm", "-D", "--defined-only", "--just-symbols", SHIM).stdout.split()
    assert exported == ["InitializeInjection", "clGetLayerInfo", "clInitLayer"]
    assert "GNU_EH_FRAME" in run("readelf", "-lW", SHIM).stdout


@pytest.fixture(params=["12.9", "13.0", "13.5"])
def wheels(request):
    """The real libcupti, and the folders of its headers."""
    folder = TOP / "build/cupti" / request.param / "nvidia"
    if not folder.exists():
        pytest.skip("CUPTI is missing: run tools/install-cupti")
    return next(folder.glob("*/lib/libcupti.so.*")), list(folder.glob("*/include"))


def test_our_declarations_and_the_imitations_ids_are_cuptis(wheels):
    library, includes = wheels
    headers = "".join(h.read_text() for f in includes for h in f.glob("cupti_activity*.h"))
    records = {
        (kind, version)
        for kind, version in re.findall(r"} CUpti_Activity([A-Za-z]+)(\d+);", headers)
        if int(version) >= OLDEST.get(kind, 1000)
    }
    assert {kind for kind, _ in records} == set(OLDEST)
    checks = " ".join(f"CHECK_{kind}(CUpti_Activity{kind}{version})" for kind, version in records)
    Path("records.inc").write_text(checks)
    flags = [f"-iquote{TOP}/src", "-I.", *(f"-isystem{f}" for f in includes)]
    source = Path(__file__).with_name("cupti_abi.c")
    program = build(str(source), *flags, str(library), f"-Wl,-rpath,{library.parent}")
    if "13.5" in library.parts:
        return  # without a driver, none of its functions works
    real = {tuple(line.split()) for line in run(program).stdout.splitlines()}
    imitated = re.findall(r"X\((cu\w+), (\d+)\)", (WORKLOADS / "cuda/imitation.h").read_text())
    assert {name for name, number in imitated if (number, name) not in real} == {
        "cuLaunchSomethingNew"
    }


def test_the_real_cupti_without_a_driver_fails_and_does_no_harm(wheels, programs):
    program = cuda_program(programs, with_cupti=False)
    with job(program, "start", "launch 5", LD_PRELOAD=wheels[0]) as target:
        target.end()
        state, error = target.announced().state(CUDA)
    assert state == CALL_FAILED and error > 0
