"""report --view source, with and without --asm."""

import os
import re
import shutil
from pathlib import Path

import pytest
from formats import report, write
from support import (
    WORKLOADS,
    build,
    build_id,
    ctprof,
    line_of,
    record,
    run,
    symbol_range,
    under_sudo,
)

SCRIPT = (
    "import os\n\ndef walk(n):\n\tbusy()\n\t# on\n\twalk(n - 1)  # again\n\ndef other(): pass\n"
)


def made(file, stacks=(([4], 7), ([6, 6, 4], 2), ([6, 6], 1)), name="p.textpb"):
    """Each stack is of lines of walk(), which starts at line 3, and has a count."""
    lines = {line for stack, _ in stacks for line in stack}
    text = [
        "sample_type { type: 1 unit: 2 } time_nanos: 1700000000000000000",
        "function { id: 1 name: 3 filename: 4 start_line: 3 }",
        *(f"location {{ id: {n} line {{ function_id: 1 line: {n} }} }}" for n in lines),
        *(f"sample {{ location_id: {stack[::-1]} value: {count} }}" for stack, count in stacks),
        *(f'string_table: "{word}"' for word in ["", "samples", "count", "walk", file]),
    ]
    return write(name, "\n".join(text))


def script(name="job.py", text=SCRIPT):
    """It is older than the profile."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    os.utime(write(name, text), (10**9, 10**9))
    return Path(name).resolve()


def source(profile, *more, function="walk"):
    return report(profile, "--view", "source", "--function", function, *more)


def shown(profile, *more, function="walk", **options):
    arguments = ["report", profile, "--view", "source", "--function", function, *more]
    return ctprof(*arguments, timeout=20, **options).stdout


@pytest.mark.unprivileged
def test_lines_have_self_and_total_and_recursion_counts_once():
    found = source(made(script()))
    assert (found["function"], found["self"], found["total"]) == ("walk", 10, 10)
    assert [(row["line"], row["self"], row["total"], row["text"]) for row in found["lines"]] == [
        (3, 0, 0, "def walk(n):"),
        (4, 9, 9, "\tbusy()"),
        (5, 0, 0, "\t# on"),
        (6, 1, 3, "\twalk(n - 1)  # again"),
    ]
    assert found["files"][0]["note"] is None
    assert re.search(r"9 +90.0% +9 +90.0% +4 +busy\(\)", shown("p.textpb"))


@pytest.mark.unprivileged
@pytest.mark.parametrize(
    "saved",
    [SCRIPT.replace("\n", "\r\n").encode(), SCRIPT.encode("utf-8-sig"), SCRIPT.encode("utf-16")],
    ids=["crlf", "bom", "utf-16"],
)
def test_a_source_as_people_save_it(saved):
    clean = source(made(script()))
    assert source(made(script(text=saved))) == clean


@pytest.mark.unprivileged
def test_a_moved_source_is_found_by_the_end_of_its_path():
    name = made("/build/app/src/job.py")
    assert "is missing" in shown(name) and "--source-path" in shown(name)
    assert [(row["line"], row["total"]) for row in source(name)["lines"]] == [(4, 9), (6, 3)]
    script("tree/src/job.py")
    script("tree/job.py", SCRIPT.replace("busy", "wrong"))
    assert "busy()" in shown(name, "--source-path", "tree")
    shown(name, "--source-path", "nowhere", status=1)


@pytest.mark.unprivileged
@pytest.mark.parametrize(
    "text, reason",
    [
        ("import sys\n" * 4 + SCRIPT, "walk does not start at line 3"),
        (SCRIPT.replace("\tbusy", "\n\tbusy"), "line 4 has samples and no code"),
        ("def walk(): busy()\n", "it has only 1 line"),
    ],
)
def test_a_changed_source_is_not_shown(text, reason):
    output = shown(made(Path(write("job.py", text)).resolve()))
    assert reason in output and "busy" not in output and "90.0%" in output


@pytest.mark.unprivileged
def test_another_machines_script_of_that_name_is_not_shown():
    assert "has changed" in shown(made(script(text="def busy(): pass\n" * 9)))


@pytest.mark.unprivileged
def test_a_newer_source_that_fits_is_shown_with_a_note():
    output = shown(made(Path(write("job.py", SCRIPT)).resolve()))
    assert "newer than the recording" in output and "busy()" in output


@pytest.mark.unprivileged
@pytest.mark.parametrize("name", ["settings.conf", "link.py", "fifo.py", "folder.py", "null.py"])
def test_only_regular_files_of_code_are_read(name):
    script("settings.conf")
    os.symlink("settings.conf", "link.py")
    os.symlink("/dev/null", "null.py")
    os.mkfifo("fifo.py")
    os.mkdir("folder.py")
    output = shown(made(Path(name).absolute()))
    assert "so it is not read" in output and "busy" not in output


def test_under_sudo_sources_are_read_as_the_caller():
    name = made(script())
    assert "busy" in shown(name, env=under_sudo())
    os.chmod("job.py", 0o600)
    assert "by the user behind sudo" in shown(name, env=under_sudo())


@pytest.mark.unprivileged
def test_a_source_cannot_act_on_the_terminal():
    output = shown(made(script(text=SCRIPT.replace("busy", "\x1b[2Jbusy"))))
    assert "busy" in output and "\x1b" not in output


@pytest.fixture(scope="module")
def recorded(programs, chain):
    ctprof("record", "-o", programs / "chain.pb.gz", "--", chain, 0.3)
    return programs / "chain.pb.gz"


@pytest.mark.statistical
def test_inlined_code_has_its_own_lines_and_counts_at_its_call(recorded):
    hottest = max(source(recorded, function="mix")["lines"], key=lambda row: row["self"])
    assert hottest["file"] == str(WORKLOADS / "work.h")
    assert hottest["line"] - line_of("work.h", "the hot line") in (0, -1)
    found = source(recorded, function="inner")
    (call,) = [row for row in found["lines"] if row["total"] > found["total"] / 2]
    assert (call["line"], call["callee"]) == (line_of("chain.c", "call of work_for"), "work_for")
    assert "work_for(seconds);" in call["text"] and call["self"] == 0


@pytest.mark.parametrize("tool", ["objdump", "llvm-objdump"])
def test_instructions_are_objdumps_and_add_up(recorded, chain, tool):
    os.mkdir("bin")
    os.symlink(shutil.which(tool), f"bin/{tool}")
    listing = run("objdump", "-d", "--no-show-raw-insn", "--disassemble=middle", chain).stdout
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", os.path.abspath("bin"))
        found = source(recorded, "--asm", function="middle")
    rows = found["instructions"]
    assert [row["address"][2:] for row in rows] == re.findall(r"^ +(\w+):", listing, re.M)
    (call,) = [row for row in rows if row["total"] > found["total"] / 2]
    assert (call["target"], call["line"]) == ("inner", line_of("chain.c", "call of inner"))
    assert sum(row["total"] for row in rows) == found["total"]


def test_an_inlined_functions_instructions_are_those_in_its_caller(recorded, chain):
    found = source(recorded, "--asm", function="mix")
    assert {row["symbol"] for row in found["instructions"]} == {"inner"}
    addresses = {int(row["address"], 16) for row in found["instructions"]}
    assert addresses < set(symbol_range(chain, "inner"))
    assert sum(row["self"] for row in found["instructions"]) == found["self"] > 0
    assert "Within inner" in shown(recorded, "--asm", function="mix")


def test_without_objdump_it_says_what_to_install(recorded):
    arguments = ["report", recorded, "--asm", "--function", "mix"]
    assert "binutils" in ctprof(*arguments, env={"PATH": os.getcwd()}, status=1).stderr


def test_a_rebuilt_binary_is_not_taken_for_the_one_that_ran():
    record("--binary-cache", "cache", "--", build("chain.c"), 0.1)
    before = source("out.pb.gz", "--asm", function="inner")["instructions"]
    build("chain.c", "-O0")
    refusal = ctprof("report", "out.pb.gz", "--asm", "--function", "inner", status=1).stderr
    assert "not the file that ran" in refusal and "--binary-cache" in refusal
    cached = source("out.pb.gz", "--asm", "--binary-cache", "cache", function="inner")
    assert [row["instruction"] for row in cached["instructions"]] == [
        row["instruction"] for row in before
    ]
    os.remove("program")
    os.mkfifo("program")
    shown("out.pb.gz", "--asm", function="inner", status=1)


def test_a_stripped_binary_has_instructions_and_no_lines():
    record("--", build("chain.c", "-s"), 0.1)
    name = report("out.pb.gz")["functions"][0]["name"]
    found = source("out.pb.gz", "--asm", function=name)
    assert "program+0x" in name and "-g" in found["files"][0]["note"]
    assert sum(row["self"] for row in found["instructions"]) == found["self"]


@pytest.mark.unprivileged
def test_another_architectures_code():
    write("a.c", "int leaf(int x) { return 3 * x; }\nint walk(int x) { return leaf(x) + 1; }\n")
    flags = "--target=aarch64-linux-gnu -g -nostdlib -static -fuse-ld=lld -Wl,--build-id,-e,walk"
    run("clang", *flags.split(), "a.c", "-o", "a")
    start = symbol_range("a", "walk").start
    segment = re.search(r"LOAD +(\w+) (\w+) .* R E", run("readelf", "-lW", "a").stdout)
    words = ["", "samples", "count", "walk", os.path.abspath("a"), build_id("a")]
    text = f"""sample_type {{ type: 1 unit: 2 }} sample {{ location_id: 1 value: 5 }}
        mapping {{ id: 1 file_offset: {int(segment[1], 16)} memory_start: {int(segment[2], 16)}
                   memory_limit: {start + 4096} filename: 4 build_id: 5 }}
        location {{ id: 1 mapping_id: 1 address: {start + 4} line {{ function_id: 1 }} }}
        function {{ id: 1 name: 3 }} """ + " ".join(
        f'string_table: "{word}"' for word in words
    )
    rows = source(write("p.textpb", text), "--asm")["instructions"]
    assert [int(row["address"], 16) for row in rows] == list(symbol_range("a", "walk")[::4])
    assert [row["self"] for row in rows[:3]] == [0, 5, 0]
    assert [row["target"] for row in rows if row["instruction"].startswith("bl ")] == ["leaf"]
