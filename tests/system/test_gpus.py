"""
A host with two GPUs, on any kernel. ctprof is shown a made-up /sys, in which their nodes have the
numbers of /dev/zero and /dev/urandom. The job holds both, as a rank does.
"""

import os
import shutil
import sys
from pathlib import Path

import pytest
from agents import windows
from support import CTPROF, assert_device, assert_inferred, build, record, run

JOB = ["open:/dev/zero", "open:/dev/urandom"]
# NVML numbers them against the bus order.
NVML_0, NVML_1 = "nvidia-1", "nvidia-0"

# The job's pid is $job, in a pid namespace whose pid 1 stands for the host's. Only pid 1 has /run.
SCRIPT = """
mount --bind sys/bus/pci /sys/bus/pci
for folder in class module; do mount --bind sys/$folder /sys/$folder; done
mount --bind run /run
mkfifo ready
{job} >ready &
job=$!
read line <ready
{setup}
unshare --mount sh -ec 'mount -t tmpfs none /run; {disguise} exec "$@"' - "$@"
"""
AS_HOST = "mount --bind ns /proc/$$/ns;"


def put(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text + "\n")


def make_host(driver):
    for number, (slot, node) in enumerate([("0a", "1:5"), ("0b", "1:9")]):
        function = f"sys/bus/pci/devices/0000:00:{slot}.0"
        put(f"{function}/class", "0x030200")
        os.symlink(driver, f"{function}/driver")
        put(f"sys/class/drm/renderD{128 + number}/dev", node)
        os.symlink(f"/{function}", f"sys/class/drm/renderD{128 + number}/device")
    put("sys/module/nvidia/version", "580.95.05")
    for name in ("run", "ns"):
        os.mkdir(name)
    os.symlink("pid:[4026531836]", "ns/pid")


def beside(job, setup="", is_host=False):
    """The words that run a command beside the job."""
    script = SCRIPT.format(
        job=" ".join(map(str, job)), setup=setup, disguise=AS_HOST if is_host else ""
    )
    return ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-ec", script, "-"]


def record_job(job, setup="", is_host=False, seconds=0.6, **variables):
    prefix = beside(job, f'set -- "$@" -p $job; {setup}', is_host)
    return record("-d", f"{seconds}s", prefix=prefix, env=os.environ | variables)


def in_library(profile):
    return [s for s in profile.within("vendor_spin") if not s.locations[0].in_kernel] + [
        s for s in profile.within("vendor_clear") if not s.locations[0].in_kernel
    ]


def contexts(*lines):
    """Each is KIND GPU PID HOST_PID. Others come first in the lists. No real pid is so high."""
    others = ["Compute 0 5000001 5000001", "Compute 1 5000002 5000002"]
    return "".join(f'echo "{line}" >>contexts;' for line in [*others, *lines])


@pytest.fixture(scope="module")
def nvml(programs):
    """Folders with the library, by the calls that it has."""
    for name, flags in {"all": [], "v3": ["-DONLY_V3"]}.items():
        (programs / name).mkdir()
        build("nvml.c", "-shared", "-fPIC", *flags, name=programs / name / "libnvidia-ml.so.1")
    return {name: str(programs / name) for name in ("all", "v3")}


@pytest.fixture
def rank(accelerated):
    make_host("nvidia")
    return [accelerated, 600, *JOB, "library"]


@pytest.mark.statistical
@pytest.mark.parametrize(
    "lines, expected",
    [
        (["Compute 1 $job 5000077"], NVML_1),
        (["Graphics 0 $job 5000077"], NVML_0),
        (["MPSCompute 1 $job 5000077"], NVML_1),
        (["Compute 0 $job 5000077", "Compute 1 $job 5000077"], None),
        (["Compute 0 $job 5000077", "Graphics 1 $job 5000077"], None),
    ],
)
def test_contexts_in_a_container(rank, nvml, lines, expected):
    profile = record_job(rank, contexts(*lines), LD_LIBRARY_PATH=nvml["all"])
    if expected:
        assert_inferred(in_library(profile), expected)
    else:
        assert_device(in_library(profile), "nvidia-shared")


@pytest.mark.statistical
@pytest.mark.parametrize("driver, expected", [("535.104.12", None), ("535.113.01", NVML_1)])
def test_a_pid_of_the_host_is_not_taken_for_ours(rank, nvml, driver, expected):
    setup = contexts("Compute 1 $job 5000077", "Compute 0 5000077 $job")
    profile = record_job(rank, setup, LD_LIBRARY_PATH=nvml["all"], NVML_DRIVER=driver)
    if expected:
        assert_inferred(in_library(profile), expected)
    else:
        assert_device(in_library(profile), "nvidia-shared")


@pytest.mark.statistical
@pytest.mark.parametrize(
    "driver, calls", [("535.54.03", "all"), ("535.86.10", "v3"), ("535.104.05", "v3")]
)
def test_the_size_of_nvmls_entries(rank, nvml, driver, calls):
    setup = contexts("Compute 1 $job $job")
    profile = record_job(rank, setup, True, LD_LIBRARY_PATH=nvml[calls], NVML_DRIVER=driver)
    assert_inferred(in_library(profile), NVML_1)


def test_a_job_that_changes_gpus_is_never_put_on_the_wrong_one(rank, nvml, programs):
    script = f"""if True:
        import ctypes, os, time
        held = open("/dev/zero"), open("/dev/urandom")
        call, back = ctypes.CDLL("{programs}/libcuda.so.1").vendor_call, ctypes.CDLL(None).getpid
        print("ready", flush=True)
        while True:
            for gpu in "01":
                with open("next", "w") as file:
                    print("Compute", gpu, os.getpid(), 5000077, file=file)
                os.rename("next", "contexts")
                with open("/proc/self/comm", "wb", 0) as comm:
                    comm.write(gpu.encode())
                    until = time.monotonic() + 0.9
                    while time.monotonic() < until:
                        call(back)
                    comm.write(b"between")
    """
    put("job.py", script)
    profile = record_job([sys.executable, "job.py"], seconds=3, LD_LIBRARY_PATH=nvml["all"])
    for name, device in (("0", NVML_0), ("1", NVML_1)):
        samples = [s for s in in_library(profile) if s.labels["thread"] == name]
        assert_inferred(samples, device, share=0.3)


@pytest.mark.statistical
def test_the_agent_tells_two_ranks_apart(rank, nvml):
    setup = f"{' '.join(map(str, rank))} >/dev/null & "
    setup += contexts("Compute 0 $job 5000077", "Compute 1 $! 5000078") + "echo $job $! >pids;"
    setup += "(until [ $(ls windows 2>/dev/null | grep -c gz$) -ge 4 ]; do sleep 0.1; done; "
    setup += "kill $(cat agent)) &"
    agent = ["sh", "-c", 'echo $$ >agent; exec "$@"', "-", CTPROF, "agent", "--dir", "windows"]
    variables = os.environ | {"LD_LIBRARY_PATH": nvml["all"]}
    run(*beside(rank, setup), *agent, "--interval", "1s", "-F", 499, env=variables)
    samples = [s for profile in windows(Path("windows")) for s in in_library(profile)]
    for pid, device in zip(Path("pids").read_text().split(), (NVML_0, NVML_1)):
        assert_inferred([s for s in samples if s.labels["pid"] == int(pid)], device)


OPERATORS = "run/nvidia/driver/usr/lib64/libnvidia-ml.so.580.95.05"


def install(nvml, path=OPERATORS):
    for folder in reversed(Path(path).parents):
        folder.mkdir(exist_ok=True)
        folder.chmod(0o755)
    shutil.copy(f"{nvml['all']}/libnvidia-ml.so.1", path)
    os.chmod(path, 0o755)


def is_loaded(profile):
    return any(NVML_0 in c and c.endswith(", 70% busy") for c in profile.comments)


@pytest.mark.statistical
def test_a_pod_takes_nvml_from_its_node(rank, nvml):
    install(nvml)
    os.chmod("run", 0o1777)  # as a tmpfs is by default
    profile = record_job(rank, contexts("Compute 1 $job $job"), True)
    assert_inferred(in_library(profile), NVML_1)
    assert is_loaded(profile)


def test_nvml_that_is_installed_later(rank, nvml):
    """As the GPU Operator does, after a daemon has opened the driver."""
    install(nvml, OPERATORS + ".new")
    has_begun = "grep -qs ^prog_id /proc/[0-9]*/fdinfo/*"
    setup = f"(until {has_begun}; do sleep 0.1; done; sleep 1; mv {OPERATORS}.new {OPERATORS}) &"
    assert is_loaded(record_job(rank, setup, True, seconds=5))


@pytest.mark.parametrize(
    "setup, is_host",
    [
        ("", False),
        (f"chown 1234 {OPERATORS}", True),
        ("chmod o+w run/nvidia", True),
        (f"mv {OPERATORS} elsewhere; ln -s $PWD/elsewhere {OPERATORS}", True),
        ("echo 580.126.09 >sys/module/nvidia/version", True),
    ],
    ids=["a container's", "another user's", "open folder", "link", "another version"],
)
def test_no_library_is_taken_that_the_hosts_root_does_not_vouch_for(rank, nvml, setup, is_host):
    install(nvml)
    profile = record_job(rank, contexts("Compute 1 $job $job") + setup, is_host)
    assert_device(in_library(profile), "nvidia-shared")
    assert not is_loaded(profile)


@pytest.mark.statistical
@pytest.mark.parametrize("driver, name", [("nvidia", "libnccl.so.2"), ("amdgpu", "librccl.so.1")])
def test_the_unnamed_threads_of_collectives(driver, name):
    make_host(driver)
    library = build("vendor_library.c", "-shared", "-fPIC", name=name)
    program = build("accelerated.c", "-pthread", "-Wl,--no-as-needed", library)
    profile = record_job([program, 600, "open:/dev/urandom", "communicate", "library"], seconds=1.5)
    assert_inferred(in_library(profile), f"{driver}-1")
    # Its own threads also work in other code, such as a network card's. The job's threads do not.
    elsewhere = [s for s in profile.within("called_back") if not s.locations[0].in_kernel]
    assert_inferred([s for s in elsewhere if s.has("vendor_thread")], f"{driver}-1")
    assert_device([s for s in elsewhere if s.has("call_library")], "cpu")
