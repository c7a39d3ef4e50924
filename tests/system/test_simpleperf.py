"""simpleperf's perf.data, from an arm64 phone. The test writes it, after simpleperf's source."""

import struct
import zipfile
from pathlib import Path

import pytest
from formats import convert, write
from perf_files import KERNEL_CONTEXT, USER_CONTEXT, padded, record
from support import build, build_id, symbol_range

pytestmark = pytest.mark.unprivileged

SAMPLE_TYPE = 0x1 | 0x2 | 0x4 | 0x20 | 0x40 | 0x100  # ip, tid, time, chain, id, period
KERNEL, ELF, DEX = 0, 2, 3
TEXT = 0xFFFFFFC008000000
JIT = "/data/local/tmp/perf.data_jit_app_cache:0-99"

# A path, with its kind, address, file offset, protection and symbols. Each symbol has 0x100 bytes.
FILES = {
    "/apex/lib64/libart.so": (ELF, 0x10000, 0x2000, 5, ["Execute", "Invoke", "Alloc", "Sweep"]),
    "/system/lib64/libc.so": (ELF, 0x20000, 0x3000, 5, ["__start_thread", "_ZN3app4workEi"]),
    "/data/app/base.vdex": (DEX, 0x30000, 0x4000, 0, ["com.app.Main.run"]),
    "/system/boot.oat": (ELF, 0x40000, 0, 5, ["art_jni_trampoline"]),
    JIT: (ELF, 0x50000, 0, 0x4005, ["com.app.Main.hot"]),
}
ADDRESS = {
    name: start + 0x100 * index + 8
    for _, start, _, _, names in FILES.values()
    for index, name in enumerate(names)
}


def side_band(kind, body):
    return record(kind, 2, struct.pack("<II", 7, 7) + body + struct.pack("<IIQQ", 7, 7, 0, 1))


def mapping(path, start, offset, protection):
    return side_band(
        10, struct.pack("<QQQ24xII", start, 0x8000, offset, protection, 2) + padded(path)
    )


def sample(event_id, frames, in_kernel=()):
    chain = [KERNEL_CONTEXT, *in_kernel] * bool(in_kernel) + [USER_CONTEXT, *frames]
    fields = struct.pack("<QIIQQQ", chain[1], 7, 7, 10**9, event_id, 1000)
    return record(
        9, 1 if in_kernel else 2, fields + struct.pack(f"<{len(chain) + 1}Q", len(chain), *chain)
    )


def in_pieces(kind, body):
    whole = struct.pack("<IHH", kind, *divmod(len(body) + 8, 65536)) + body
    pieces = [record(32772, 0, whole[at : at + 60000]) for at in range(0, len(whole), 60000)]
    return b"".join(pieces) + record(32773, 0, b"")


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields):
    return b"".join(
        varint(n << 3) + varint(v)
        if isinstance(v, int)
        else varint(n << 3 | 2) + varint(len(v)) + v
        for n, v in fields
    )


def dumped(path, kind, vaddr, offset, names, as_message):
    symbols = [(vaddr + 0x100 * index, name.encode()) for index, name in enumerate(names)]
    if as_message:
        listed = [(4, message((1, at), (2, 0x100), (3, name))) for at, name in symbols]
        body = message(
            (1, path.encode()), (2, kind), (3, vaddr), *listed, (6, message((1, offset)))
        )
    else:
        body = path.encode() + struct.pack("<xIQI", kind, vaddr, len(symbols))
        body += b"".join(struct.pack("<QI", at, 0x100) + name + b"\0" for at, name in symbols)
        body += struct.pack("<Q", offset) if kind == ELF else bytes(4)
    return struct.pack("<I", len(body)) + body


def perf_data(records, features):
    attr = lambda *event: struct.pack(  # noqa: E731
        "<IIQQQQQ16x16x", event[0], 64, event[1], 1000, SAMPLE_TYPE, 0, 1 << 18
    )
    attrs = attr(0, 0) + attr(1, 1)
    data = record(32774, 0, struct.pack("<5Q", 2, 0, 1, 1, 2)) + b"".join(records)
    features = {
        6: struct.pack("<I", 8) + b"aarch64\0",
        129: b"event_type_info\0cpu-cycles,0,0\ntask-clock,1,1\0",
    } | features
    at, table = 104 + len(attrs) + len(data) + 16 * len(features), b""
    for _, contents in sorted(features.items()):
        table, at = table + struct.pack("<QQ", at, len(contents)), at + len(contents)
    header = struct.pack("<8s8Q", b"PERFILE2", 104, 80, 104, 160, 264, len(data), 0, 0)
    header += sum(1 << number for number in features).to_bytes(32, "little")
    return write(
        "perf.data",
        header + attrs + data + table + b"".join(v for _, v in sorted(features.items())),
    )


def recording(stacks, as_message=False, kallsyms=False):
    records = [side_band(3, padded("com.app"))]
    files = (
        b""
        if kallsyms
        else dumped("[kernel.kallsyms]", KERNEL, TEXT + 0x100, 0, ["el0_svc"], as_message)
    )
    for path, (kind, start, offset, protection, names) in FILES.items():
        records.append(mapping(path, start, offset, protection))
        vaddr = start if path == JIT else offset if kind == DEX else offset + 0x1000
        files += dumped(path, kind, vaddr, offset, names, as_message)
    if kallsyms:
        text = f"{TEXT:x} T _stext\n{TEXT + 0x100:x} T el0_svc\n" + f"{TEXT + 0x200:x} t x\n" * 5000
        records.insert(0, in_pieces(32769, struct.pack("<I", len(text)) + text.encode()))
    records += [sample(1, [ADDRESS[name] for name in reversed(stack)]) for stack in stacks]
    records.append(sample(2, [ADDRESS["__start_thread"]], [TEXT + 0x108]))
    return perf_data(records, {132 if as_message else 128: files})


@pytest.mark.parametrize("as_message, kallsyms", [(False, False), (True, True)])
def test_names_come_from_the_file_itself(as_message, kallsyms):
    profile = convert(recording([["__start_thread", "_ZN3app4workEi"]], as_message, kallsyms))
    assert [name for name, _ in profile.types] == [
        "cpu-cycles_samples",
        "cpu-cycles",
        "task-clock_samples",
        "task-clock",
    ]
    assert [(s.names, list(s.values.values())) for s in profile.samples] == [
        (["app::work", "__start_thread"], [1, 1000, 0, 0]),
        (["el0_svc", "__start_thread"], [0, 0, 1, 1000]),
    ]
    assert profile.labels("comm") == {"com.app"}
    assert profile.samples[0].locations[0].file == "/system/lib64/libc.so"


def test_adjacent_kernel_functions_keep_their_names():
    names = ["__text_poke", "_raw_spin_unlock_irq", "__schedule", "schedule"]
    files = dumped("[kernel.kallsyms]", KERNEL, TEXT, 0, names, False)
    end = TEXT + 0x100 * len(names)
    samples = [sample(1, [], [at]) for at in range(TEXT, end + 1, 0x100)]
    profile = convert(perf_data(samples, {128: files}))
    assert [s.names[0] for s in profile.samples] == [*names, "[unknown kernel code]"]


def test_only_native_symbols_are_demangled():
    paths = ["/vendor/audio@2.0.so", "/data/system@services.odex", "/bin/index"]
    files = dumped(paths[1], ELF, 0, 0, ["com.app.Tap.cold"], False)
    files += dumped(paths[2], ELF, 0, 0, ["_ZN3app4workEi.cold"], False)
    records = [mapping(path, 0x10000 * n, 0, 5) for n, path in enumerate(paths, 1)]
    data = perf_data([*records, sample(1, [0x10008, 0x20008, 0x30008])], {128: files})
    assert convert(data).samples[0].names == ["[audio@2.0.so]", "com.app.Tap.cold", "app::work"]


def test_arts_frames_are_hidden_beside_java_frames():
    run, hot, jni = "com.app.Main.run", "com.app.Main.hot", "art_jni_trampoline"
    cases = [
        (
            ["__start_thread", "Invoke", "Execute", run, "Execute", hot, "Alloc"],
            ["__start_thread", run, hot],
        ),
        (["__start_thread", "Invoke", "Sweep"], ["__start_thread", "Invoke", "Sweep"]),
        ([run, "Invoke", jni, "Sweep", "Alloc"], [run, "Sweep"]),
    ]
    data = recording([whole for whole, _ in cases])
    for options, which in ((), 1), (["--show-interpreter-frames"], 0):
        found = [s.names[::-1] for s in convert(data, *options).samples[:-1]]
        assert found == [case[which] for case in cases]


def test_a_library_in_an_apk_is_found_in_a_binary_cache():
    Path("cache/data").mkdir(parents=True)
    library = build("chain.c", "-pie")
    with zipfile.ZipFile("cache/data/base.apk", "w") as apk:
        apk.write(library, "lib/libapp.so")
    frames = [0x70000 + symbol_range(library, name)[1] for name in ("middle", "outer")]
    records = [mapping("/data/base.apk!/lib/libapp.so", 0x70000, 0, 5), sample(1, frames)]
    (cached,) = convert(perf_data(records, {}), "--binary-cache", "cache").samples
    assert cached.names == ["middle", "outer"]


def test_lines_come_from_a_binary_cache():
    Path("cache/data").mkdir(parents=True)
    library = build("chain.c", "-pie", name="cache/data/libapp.so")
    named = (
        struct.pack("<i", -1)
        + bytes.fromhex(build_id(library))
        + bytes(4)
        + padded("/data/libapp.so")
    )
    frames = [0x70000 + symbol_range(library, name)[1] for name in ("middle", "outer")]
    data = perf_data(
        [mapping("/data/libapp.so", 0x70000, 0, 5), sample(1, frames)], {2: record(67, 2, named)}
    )
    (bare,) = convert(data).samples
    assert bare.names == ["[libapp.so]"] * 2 and bare.locations[0].mapping.build_id == build_id(
        library
    )
    (cached,) = convert(data, "--binary-cache", "cache").samples
    assert cached.names == ["middle", "outer"] and cached.locations[0].lines[0].file.endswith(
        "chain.c"
    )
