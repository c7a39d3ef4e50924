"""Right names and lines, however a program was compiled and linked."""

import json
import sys

import pytest
from support import (
    CHAIN,
    WORKLOADS,
    assert_chain,
    assert_lines,
    assert_share,
    build,
    record,
    run,
    shell,
)

SCRIPT = """
import decimal, json, re, time
while time.process_time() < 2.5:
    json.loads(json.dumps([{"k": n, "t": f"{n / 7:.3f}"} for n in range(500)]))
    compile(open(re.__file__).read(), "re", "exec")
    sorted(str(decimal.Decimal(n) ** 3).encode().hex() for n in range(300))
"""


@pytest.mark.parametrize(
    "cc, flags",
    [
        *((cc, f"-gdwarf-{version}") for cc in ("gcc", "clang") for version in (4, 5)),
        *(("gcc", f"-fuse-ld={ld} -no-pie") for ld in ("bfd", "gold", "lld", "mold")),
        *(("clang", f"-fuse-ld={ld}") for ld in ("bfd", "gold", "lld", "mold")),
        ("gcc", "-O0"),
        ("gcc", "-static"),
        ("gcc", "-static-pie"),
        ("gcc", "-flto"),
        ("clang", "-flto -fuse-ld=lld"),
        ("clang", "-flto=thin -fuse-ld=lld"),
        ("gcc", "-Wl,-z,noseparate-code"),
        ("gcc", "-Wl,-z,max-page-size=0x200000"),
        ("gcc", "-no-pie -Wl,-Ttext-segment=0x51200000"),
        ("clang", "-fuse-ld=lld -Wl,--image-base=0x7000000000"),
        ("gcc", "-Wl,--build-id=none"),
        ("gcc", "-fno-asynchronous-unwind-tables"),
        ("clang", "-fno-asynchronous-unwind-tables -gz"),
        ("gcc", "-gdwarf64"),
        ("musl-gcc", ""),
        ("musl-gcc", "-static"),
    ],
)
def test_toolchain(cc, flags):
    profile = record("--", build("chain.c", *flags.split(), cc=cc))
    assert_chain(profile, *CHAIN)
    assert_lines(profile)


def test_musl_threads():
    profile = record(
        "--",
        build(
            "tasks.c",
            "-rdynamic",
            "-idirafter/usr/include",
            "-idirafter/usr/include/x86_64-linux-gnu",
            cc="musl-gcc",
        ),
        "crowd",
        1000,
    )
    assert_share(
        profile.within("leaf"), lambda s: s.has("crowd_member", "leaf") and not s.is_marked, 0.98
    )


@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_several_executable_segments(linker):
    program = build(
        "places.c", "-no-pie", f"-fuse-ld={linker}", "-Wl,--section-start=moved=0x9000000"
    )
    assert run("readelf", "-lW", program).stdout.count(" R E ") >= 2
    profile = record("--", program)
    assert_chain(profile, "main", "movable")
    assert_share(profile.within("mix"), lambda s: "movable" in s.names)
    assert len({at.mapping for at in profile.locations if at.file == str(program)}) == 2


def test_no_section_headers():
    shell(f"eu-strip --strip-sections -o bare {build('chain.c')}")
    profile = record("--", "./bare")
    inside = [s for s in profile.samples if s.locations[0].file.endswith("/bare")]
    assert_share(inside, lambda s: not s.is_marked and "__libc_start_main" in s.names, 0.99)


@pytest.mark.parametrize("version", [4, 5])
def test_discarded_code_lends_no_name_or_line(version):
    with open("unused.c", "w") as source:
        lines = "\n".join(f"sink = {n};" for n in range(3000))
        # With a cold part it has a list of ranges, which a linker wipes out in DWARF 4.
        cold = "if (sink) __builtin_abort();"
        source.write(f"volatile int sink; void discarded(void) {{ {cold} {lines} }}")
    # In one unit, so that the rows of both lie in one line table.
    flags = [f"-gdwarf-{version}", "-ffunction-sections", "-Wl,--gc-sections"]
    profile = record("-F", 1999, "--", build("-include", "unused.c", "chain.c", *flags), 0.15)
    assert_chain(profile, *CHAIN)
    assert_lines(profile)


@pytest.mark.statistical
def test_discarded_code_that_gold_leaves_at_its_offset():
    with open("program.c", "w") as source:
        source.write(f'#include "{WORKLOADS}/work.h"\nint main(void) {{ work_for(0.1); }}\n')
        for n in range(200):
            source.write(f"void unused{n}(void) {{ scratch = {n}; scratch = 0; }}\n")
    # main has a section of its own, and all of .text is discarded.
    program = build("program.c", "-fuse-ld=gold", "-Wl,--gc-sections")
    profile = record("-F", 1999, "--", program)
    assert_share(profile.within("main"), lambda s: "work_for" in s.names, 0.95, least=50)


@pytest.mark.statistical
def test_thousands_of_addresses_agree_with_llvm():
    """Debian's C library with its debug file, and Python's too where it has DWARF."""
    profile = record(
        "-F",
        9999,
        "-e",
        "page-faults",
        "--",
        "sh",
        "-c",
        'for i in $(seq 300); do ls -lR /etc/ssl | sort; getent passwd; date; done; "$0" -c "$1"',
        sys.executable,
        SCRIPT,
    )
    verdicts = []
    for mapping in profile.mappings:
        ours = [at for at in profile.locations if at.mapping == mapping and at.lines[0].line]
        if not ours or not mapping.file.startswith("/"):
            continue
        addresses = "\n".join(hex(at.elf_address) for at in ours)
        answers = run(
            "llvm-symbolizer",
            "--output-style=JSON",
            "--functions=short",
            f"--obj={mapping.file}",
            input=addresses,
        )
        for at, answer in zip(ours, answers.stdout.splitlines(), strict=True):
            theirs = json.loads(answer)["Symbol"]
            # The function itself has its public name here, and one of its aliases there.
            inlined = [frame["FunctionName"].removeprefix("__GI_") for frame in theirs[:-1]]
            places = [(frame["FileName"].rpartition("/")[2], frame["Line"]) for frame in theirs]
            verdicts.append(
                inlined == [line.name for line in at.lines[:-1]]
                and places == [(line.file.rpartition("/")[2], line.line) for line in at.lines]
            )
    assert len(verdicts) > 1500 and sum(verdicts) >= 0.998 * len(verdicts)


@pytest.mark.statistical
def test_symbols_with_wrong_section_indexes_as_patchelf_leaves_them():
    program = build("chain.c", "-s", "-rdynamic")
    sections = run("readelf", "-SW", program).stdout
    start, size = (int(word, 16) for word in sections.split("DYNSYM")[1].split()[1:3])
    data = bytearray(program.read_bytes())
    for index_at in range(start + 6, start + size, 24):
        data[index_at] = min(data[index_at], 1)
    program.write_bytes(data)
    assert record("--", program).total(lambda s: {"outer", "inner"} <= set(s.names)) > 100
