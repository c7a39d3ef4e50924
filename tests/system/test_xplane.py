"""Reading XPlane files, and showing ours in the real XProf."""

import gzip
import json
import struct
from pathlib import Path

import pytest
from formats import EPOCH_NS, convert, folded, report, write
from mock_agents import addresses, profile, work
from support import TOP, ctprof, run
from traces import US, live_profile, of_gpu

pytestmark = pytest.mark.unprivileged

XPROF_PYTHON = TOP / "build/xprof/bin/python"


def varint(number):
    low, high = number & 127, number % 2**64 >> 7
    return bytes([low | 128]) + varint(high) if high else bytes([low])


def message(*fields):
    """Each field is its number and its value."""
    encoded = b""
    for number, value in fields:
        value = value.encode() if isinstance(value, str) else value
        if isinstance(value, bytes):
            encoded += varint(number << 3 | 2) + varint(len(value)) + value
        elif isinstance(value, float):
            encoded += varint(number << 3 | 1) + struct.pack("d", value)
        else:
            encoded += varint(number << 3) + varint(value)
    return encoded


def plane(name, lines=(), **stats):
    """A line is (id, name, start in ns, events), and an event (name, offset in us, us, stats)."""
    event_ids, stat_ids = {}, {}

    def number(ids, text):
        return ids.setdefault(text, len(ids) + 1)

    def stat_fields(field, stats):
        for key, value in stats.items():
            held = (7, number(stat_ids, value)) if isinstance(value, str) else (4, value)
            held = (2, value) if isinstance(value, float) else held
            yield field, message((1, number(stat_ids, key)), held)

    def event(name, offset, length, stats):
        times = (2, offset * 10**6), (3, length * 10**6)
        return 4, message((1, number(event_ids, name)), *times, *stat_fields(4, stats))

    fields = [
        (3, message((1, line_id), (2, title), (3, start), *(event(*e) for e in events)))
        for line_id, title, start, events in lines
    ]
    fields += stat_fields(6, stats)
    for field, ids in (4, event_ids), (5, stat_ids):
        fields += [(field, message((1, n), (2, message((1, n), (2, t))))) for t, n in ids.items()]
    return 1, message((2, name), *fields)


HOST_EVENTS = [
    ("$train.py:12 step", 0, 100, {}),
    ("Execute", 5, 10, {"share": 0.5}),
    ("cuLaunchKernel", 6, 2, {"correlation_id": 1}),
    ("$io.py:3 load", 40, 30, {}),
    ("cuMemcpy", 80, 2, {"correlation_id": 2}),
]
HOST = plane("/host:CPU", [(2**60, "python", 1000 * US, HOST_EVENTS)])
TASK = plane("Task Environment", profile_start_time=EPOCH_NS)


def jax_file():
    scopes = {"hlo_module": "jit_f", "name": "jit(f)/jvp(a/b)/dot", "tf_op": "XlaModule:"}
    lines = [
        (1, "Stream #14(Compute)", 1005 * US, [("gemm", 5, 20, {"correlation_id": 1} | scopes)]),
        (2, "Stream #15(MemcpyD2H)", 0, [("MemcpyD2H", 1090, 4, {"correlation_id": 2})]),
        (0xDEADBEEF + 4, "XLA Ops", 0, [("dot.1", 1010, 20, {"correlation_id": 1})]),
    ]
    gpus = plane("/device:GPU:3", lines, gpu_device_name="H100"), plane("/device:GPU:4")
    return message(plane("/host:metadata"), *gpus, HOST, TASK, (4, "node"))


def test_operations_are_under_their_launches_and_scopes():
    source = write("named-otherwise.pb.gz", gzip.compress(jax_file()))
    assert folded(source) == {
        "/host:CPU;step;Execute;cuLaunchKernel;jit_f;jit(f);jvp(a/b);dot;gemm": 20 * US,
        "/host:CPU;step;cuMemcpy;MemcpyD2H": 4 * US,
    }
    assert folded(source, "--sample-type=gpu_idle")["/host:CPU;step;load"] == 30 * US
    found = convert(source)
    (gemm,) = found.within("gemm")
    wanted = {"device": "gpu-3", "stream": 14, "host": "node", "timestamp": EPOCH_NS + 1010 * US}
    assert wanted.items() <= gemm.labels.items() and gemm.values["gpu_queued"] == 4 * US
    assert (gemm.locations[-1].lines[0].file, gemm.locations[-1].lines[0].line) == ("train.py", 12)
    assert [text.split(": ")[1] for text in found.comments] == ["gpu-3 (H100)"]
    assert report(source, "--view=info")["files"][0]["format"] == "xplane"


@pytest.mark.parametrize("name", ["out.trace.json", "out.xplane.pb"])
def test_it_survives_a_conversion(name):
    source = write("jax.xplane.pb", jax_file())
    ctprof("convert", source, "-o", name)
    assert of_gpu(convert(name)) == of_gpu(convert(source))
    if name.endswith("json"):
        events = json.loads(Path(name).read_text())["traceEvents"]
        assert [e["args"] for e in events if e["name"] == "Execute"] == [{"share": 0.5}]
        assert [e["ph"] for e in events if e["name"] == "ac2g"] == ["s", "f"] * 2


def test_without_a_gpu_it_is_slices():
    tpu = plane("/device:TPU:0", [(3, "XLA Ops", EPOCH_NS, [("fusion", 1, 7, {})])])
    stacks = folded(write("t.xplane.pb", message(HOST, tpu, TASK)))
    assert stacks["/device:TPU:0;fusion"] == 7 * US and stacks["/host:CPU;step"] == 58 * US


def test_damage_is_named():
    cut = write("cut.pb", jax_file()[:-40])
    assert "cut short or damaged, in the field at byte" in ctprof("report", cut, status=1).stderr
    broken = write("broken.pb", message((1, message((2, "/host:CPU"), (3, b"\x22\x7f")))))
    assert "damaged at byte 15" in ctprof("report", broken, status=1).stderr


def test_what_it_cannot_hold_is_refused():
    untimed = write("a.folded", "a;b 1\n")
    assert "needs the time" in ctprof("convert", untimed, "-o", "a.xplane.pb", status=1).stderr
    long = write("t.json", [{"ph": "X", "name": "a", "ts": ts, "dur": 1} for ts in (1, 10**14)])
    assert "over 50 days" in ctprof("convert", long, "-o", "a.xplane.pb", status=1).stderr
    assert not Path("a.xplane.pb").exists()


def test_a_capture_opens_in_xprof(fleet):
    if not XPROF_PYTHON.exists():
        pytest.skip("there is no XProf: run tools/install-xprof")
    cpu, gpu = fleet.agent(profile(work(30))), fleet.agent(live_profile())
    ctprof("capture", "--hosts", addresses(cpu, gpu), "--logdir", "logs", status=None)
    everything = convert(*sorted(Path("logs").glob("*/*/*/*")))
    assert [everything.total(of=name) for name in ("samples", "gpu_operations")] == [31, 3]

    shown = json.loads(
        run(XPROF_PYTHON, "-B", Path(__file__).parent / "in_xprof.py", "logs").stdout
    )
    assert set(shown["traces"]) == {cpu.stem, gpu.stem}
    assert {e["name"] for e in shown["traces"][cpu.stem] if e["ph"] == "X"} == {"main", "spin"}
    events = shown["traces"][gpu.stem]
    lines = {(e["pid"], e["tid"]): e["args"]["name"] for e in events if e["name"] == "thread_name"}
    slices = {(e["name"], lines[e["pid"], e["tid"]], e["dur"]) for e in events if e["ph"] == "X"}
    assert slices >= {
        ("gemm", "Stream #7", 50),
        ("fill", "Stream #0", 5),
        ("load", "app 10: worker/11", 1000),
        ("load", "nvidia-0: idle, waiting for the host", 120),
    }
    flows = {e["name"]: e["bind_id"] for e in events if "bind_id" in e}
    assert flows["launch in step"] == flows["gemm"] != flows["add"]
    assert [row[1] for row in shown["kernels"]] == ["gemm", "fill", "add"]
