"""What pprof shows of our files, in every version that users have."""

import os
import re
from pathlib import Path

import pytest
from formats import PERF, convert, folded, write
from support import (
    CHAIN,
    DATA,
    EVERY_GO,
    assert_chain,
    build,
    ctprof,
    load,
    pprof_path,
    record,
    run,
    running,
    symbol_range,
)

NAMES = ["<module>", "<lambda>", "Store.put(int[], long)", "Store.put(byte[])", "Store::<init>"]


def shown(*arguments):
    """By each pprof, with its own defaults."""
    return [run(pprof_path(go), *arguments).stdout for go in EVERY_GO]


def assert_source_and_instructions(file):
    for go in EVERY_GO:
        run(pprof_path(go), "-weblist=^middle$", "-output=page.html", file)
        assert "call of inner" in Path("page.html").read_text()
        Path("page.html").unlink()
    for text in shown("-disasm=middle", file):
        assert re.search(r"\dm?s +\w+: CALL inner", text), text


def has_link_time_addresses(profile, program):
    callers = [at for at in profile.locations if at.file == str(program) and at.lines]
    (address,) = {at.address for at in callers if at.lines[-1].name == "outer"}
    return address in symbol_range(program, "outer")


@pytest.mark.parametrize("flag", ["-pie", "-no-pie"])
def test_source_and_instructions_of_a_command(flag):
    record("--", build("chain.c", flag), 0.2)
    assert_source_and_instructions("out.pb.gz")


@pytest.mark.parametrize("launcher", ["env", "taskset -c 0", "sh -c '\"$@\"; :' sh"])
def test_a_launcher_gives_way_to_its_program(chain, launcher):
    profile = record("--", "sh", "-c", f"exec {launcher} {chain} 0.3")
    assert profile.mappings[0].file == str(chain) and has_link_time_addresses(profile, chain)


def test_a_running_process_and_perf_data(chain):
    with running(chain, 60) as target:
        assert has_link_time_addresses(record("-p", target.pid, "-d", "0.3"), chain)
    run(PERF, *"record -N -o perf.data -e cpu-clock --call-graph dwarf --".split(), chain, 0.1)
    assert has_link_time_addresses(convert("perf.data"), chain)


@pytest.mark.parametrize("flag", ["-Wl,--build-id", "-Wl,--build-id=none"])
def test_merged_programs_do_not_overlap_and_are_named_later(flag):
    programs = [build("chain.c", flag, f"-O{level}", name=f"chain{level}") for level in (1, 2)]
    for program in programs:
        record("--no-symbolize", "--binary-cache", "cache", "--", program, 0.3)
        os.rename("out.pb.gz", f"{program}.pb.gz")
    ctprof("convert", "chain1.pb.gz", "chain2.pb.gz", "chain1.pb.gz", "-o", "both.pb.gz")
    for program in programs:
        program.rename(f"{program}.away")
    ctprof("symbolize", "both.pb.gz", "--binary-cache", "cache", "-o", "named.pb.gz")
    for program in programs:
        os.rename(f"{program}.away", program)

    profile = load("named.pb.gz")
    assert_chain(profile, *CHAIN)
    assert {s.labels["comm"] for s in profile.within("inner")} == {"chain1", "chain2"}
    assert [has_link_time_addresses(profile, program) for program in programs] == [True, False]
    spans = sorted((mapping.start, mapping.limit) for mapping in profile.mappings)
    assert all(lower[1] <= upper[0] for lower, upper in zip(spans, spans[1:]))
    assert_source_and_instructions("named.pb.gz")


def test_a_program_that_was_rebuilt_without_a_build_id_names_nothing():
    program = build("chain.c", "-Wl,--build-id=none")
    record("--no-symbolize", "--", program, 0.1)
    build("chain.c", "-Wl,--build-id=none", "-O1")
    ctprof("symbolize", "out.pb.gz", "-o", "named.pb.gz")
    assert not load("named.pb.gz").within("inner")


def test_the_second_released_format_keeps_its_addresses():
    stored, copy = load(DATA / "profile-2.pb.gz"), convert(DATA / "profile-2.pb.gz")
    assert copy.mappings == stored.mappings and copy.mappings[0].limit < 2**32
    assert sorted(copy.comments) == sorted(stored.comments)
    assert folded(DATA / "profile-2.pb.gz", "--label", "rank=3") == folded(DATA / "profile-2.pb.gz")


def released(names):
    """As version 0.1.0 wrote it: each name is its own system_name."""
    entries = [
        f"sample {{ location_id: {i} value: 5 }} location {{ id: {i} line {{ function_id: {i} }} }}"
        f" function {{ id: {i} name: {i + 2} system_name: {i + 2} }}"
        for i in range(1, len(names) + 1)
    ]
    texts = [f'string_table: "{text}"' for text in ["", "samples", "count", *names]]
    return "\n".join(["sample_type { type: 1 unit: 2 }", *entries, *texts])


@pytest.mark.parametrize(
    "text",
    [
        "".join(f"{name} 5\n" for name in [*NAMES, "_Z4betav"]),
        "".join(f"app 7 1.000001: cpu-clock:\n\t4011 {n} (/a)\n\n" for n in [*NAMES, "_Z4betav"]),
        released([*NAMES, "_Z4betav"]),
    ],
    ids=["folded", "perf-script", "released"],
)
def test_names_keep_their_brackets(text):
    ctprof("convert", write("in", text), "-o", "p.pb.gz")
    for top in shown("-top", "p.pb.gz"):
        assert {row.split("%  ")[-1] for row in top.splitlines()[-6:]} == {*NAMES, "beta"}


def test_pythons_module_has_its_name():
    record("--", "/usr/bin/python3", "-c", "for i in range(5_000_000): pass")
    assert all(re.search(r" <module>$", top, re.M) for top in shown("-top", "out.pb.gz"))


def test_filters_by_number(chain):
    script = f"RANK=0 {chain} 0.1; RANK=1 {chain} 0.2; RANK=10 {chain} 0.1"
    profile = record("--timeline", "--", "sh", "-c", script)
    last = profile.within("inner")[-1].labels
    for key, value in [("rank", 0), ("rank", 1), *((k, last[k]) for k in ("pid", "tid", "cpu"))]:
        wanted = profile.total(lambda s: str(s.labels.get(key)) == str(value))
        options = ["-top", "-nodefraction=0", "-sample_index=samples", f"-tagfocus={key}={value}"]
        for top in shown(*options, "out.pb.gz"):
            assert wanted and f"accounting for {wanted}," in top
        assert sum(folded("out.pb.gz", "--label", f"{key}={value}").values()) == wanted
    with_rank = profile.total(lambda s: "rank" in s.labels)
    for tags in shown("-tags", "-sample_index=samples", "out.pb.gz"):
        assert re.search(rf"rank: Total {with_rank}\b", tags)
