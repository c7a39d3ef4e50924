"""Function names, inlined frames and source lines."""

import re

import pytest
from support import (
    CHAIN,
    WORKLOADS,
    assert_chain,
    assert_share,
    build,
    build_id,
    line_of,
    record,
    run,
    shell,
    symbol_range,
)


@pytest.mark.parametrize("cc", ["gcc", "clang"])
def test_inlined_frames_and_lines(cc):
    profile = record("--", build("chain.c", cc=cc))
    hottest = max(profile.within("mix"), key=lambda sample: sample.values["samples"])
    mix, work_for, inner, middle = [*hottest.locations[0].lines, *hottest.locations[1].lines]
    header, source = str(WORKLOADS / "work.h"), str(WORKLOADS / "chain.c")
    assert (mix.name, mix.file, mix.start_line) == ("mix", header, line_of("work.h", "void mix("))
    assert line_of("work.h", "the hot line") - mix.line in (0, 1)
    assert (work_for.name, work_for.file, work_for.line) == (
        "work_for",
        header,
        line_of("work.h", "call of mix"),
    )
    assert (inner.name, inner.file, inner.line) == (
        "inner",
        source,
        line_of("chain.c", "call of work_for"),
    )
    assert (middle.line, middle.start_line) == (
        line_of("chain.c", "call of inner"),
        line_of("chain.c", "void middle("),
    )
    assert profile.mappings[0].has_lines


@pytest.mark.parametrize("cc", ["g++", "clang++"])
def test_cpp_names_have_no_parameters_types_or_suffixes(cc):
    profile = record("--", build("shapes.cc", cc=cc))
    names = [
        "geo::smooth<double>",
        "geo::Grid<double>::operator()",
        "(anonymous namespace)::hidden",
    ]
    assert_chain(profile, "main", *names)
    assert_share(profile.within("mix"), lambda s: "(anonymous namespace)::hidden_inline" in s.names)
    raw = {
        line.system_name for at in profile.locations for line in at.lines if line.name == names[0]
    }
    assert raw == {"_ZN3geo6smoothIdEET_S1_"}


def test_a_lambda_has_the_scopes_of_its_method():
    with open("lambda.cc", "w") as source:
        source.write(f'#include "{WORKLOADS}/work.h"\n')
        source.write("namespace geo { struct Grid { FRAME void fill(); }; }\n")
        source.write("void geo::Grid::fill() { [] { work_for(0.1); }(); }\n")
        source.write("int main() { geo::Grid().fill(); }\n")
    profile = record("--", build("lambda.cc", cc="g++"))
    name = "geo::Grid::fill::{lambda:3}::operator()"
    assert_share(profile.within("mix"), lambda s: name in s.names, least=20)


def test_a_debug_file_by_build_id_in_the_targets_own_root():
    program = build("chain.c")
    identifier = build_id(program)
    debug_file = f"debug/{identifier[:2]}/{identifier[2:]}.debug"
    shell(f"mkdir -p debug/{identifier[:2]}; objcopy --only-keep-debug {program} {debug_file}")
    run("strip", program)
    script = f"mount -t tmpfs none /usr/lib/debug; cp -r debug /usr/lib/debug/.build-id; {program}"
    assert_share(
        record("--", "unshare", "--mount", "sh", "-ec", script).within("mix"),
        lambda s: s.has(*CHAIN),
    )


@pytest.mark.statistical
def test_the_c_library_has_its_public_names_and_lines(stacks):
    profile = record("--", stacks, "library_calls")
    lines = {line for at in profile.locations if "/libc.so" in at.file for line in at.lines}
    assert any(line.name == "labs" and line.file.endswith("labs.c") and line.line for line in lines)
    assert not [line.name for line in lines if line.name.startswith("__GI_")]


@pytest.mark.statistical
def test_stripped_code_is_one_node_for_each_function(chain):
    run("strip", "-o", "bare", chain)
    profile = record("--", "./bare")
    names = [f"bare+{symbol_range(chain, name).start:#x}" for name in CHAIN]
    assert_share(profile.within(names[-1]), lambda s: s.has(*names) and not s.is_marked)
    assert re.search(
        r"lack symbols.*\n +(9\d|100)\.\d%  /.*/bare\n.*debug packages", profile.stderr
    )
