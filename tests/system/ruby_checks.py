"""Judges a profile of workloads/ruby/calls.rb."""

import json
import re

from support import WORKLOADS, assert_share, line_of

CALLS = WORKLOADS / "ruby/calls.rb"
SPIN = "Object#spin"
MAIN = ["<main>", "Enumerable#each_entry", "Array#each", "block in <main>"]
ITEM = ["Shop::Item.make", "Shop::Item#initialize", "Shop::Item#<<", "Shop::Priced#price"]

# What lies between the main program and spin(). In Ruby 4.0, Class#new has no frame.
CHAINS = {
    "methods": ["Shop.open", *ITEM],
    "late": ["Late#größe"],
    "blocks": [
        "Array#each_index",
        "block in Object#blocks_case",
        "Hash#each_pair",
        "block (2 levels) in Object#blocks_case",
        "String#gsub",
        "block (3 levels) in Object#blocks_case",
    ],
    "made": ["Made#method_missing", "block in <class:Made>"],
    "unnamed": ["own", "nameless"],
    "eval": ["Kernel#eval", "Object#eval_case"],
    "rescue": ["rescue in Object#rescue_case"],
    "sort": ["Array#sort", "block in Object#sort_case"],
    "fork": ["Kernel#fork", "block in Object#fork_case"],
    "deep": ["Object#descend"] * 901,
    "long": [],
}
STACKS = {case: [*MAIN, f"Object#{case}_case", *chain] for case, chain in CHAINS.items()} | {
    case: [f"block in Object#{case}_case", f"Object#in_{case}"] for case in ("thread", "fiber")
}


def ruby_lines(sample):
    """Root first."""
    return [at.lines[0] for at in reversed(sample.locations) if at.file == "[ruby]"]


def ruby_names(sample):
    return [line.name for line in ruby_lines(sample)]


def callers_of_spin(sample):
    names = ruby_names(sample)
    return [line for line in ruby_lines(sample)[: names.index(SPIN)] if line.name != "Class#new"]


def spinning_in(profile, case):
    return [
        sample
        for sample in profile.within("Object#count_up")
        if any(name.endswith(f"#{case}_case") for name in ruby_names(sample))
    ]


def check_names(profile, cases=STACKS, least=10):
    for case in cases:
        assert_share(
            spinning_in(profile, case),
            lambda s: [line.name for line in callers_of_spin(s)] == STACKS[case]
            and not s.is_marked
            and (s.is_whole or case == "fiber"),
            least=least,
        )


def places(triples):
    """A backtrace gives a method in C its caller's place, and some leave out `rescue`."""
    found = [(path, line) for path, line in triples if path and not path.startswith("<")]
    return [place for i, place in enumerate(found) if not i or place != found[i - 1]]


def check_places(profile):
    """Files and lines are those of Ruby's own backtrace."""
    for case, backtrace in map(json.loads, profile.stdout.splitlines()):
        wanted = places((path, line) for _, path, line in reversed(backtrace))
        for sample in spinning_in(profile, case) if case != "rescue" else []:
            assert places((line.file, line.line) for line in callers_of_spin(sample)) == wanted


def check_leaves(profile, has_jit):
    samples = [s for s in profile.samples if s.names[0] == "Object#count_up"]
    wanted = 0 if has_jit else line_of(CALLS, "the loop")
    assert_share(samples, lambda s: ruby_lines(s)[-1].line == wanted, 0.6 if has_jit else 0.95)


def check_natives(profile):
    """The C library's frames stay in their place, and the interpreter's are gone."""
    for sample in spinning_in(profile, "sort"):
        assert sample.has("Object#sort_case", "Array#sort", "qsort_r")
    for sample in spinning_in(profile, "blocks"):
        assert sample.has(*STACKS["blocks"], SPIN)
    for sample in profile.within("Object#count_up"):
        assert not any(re.match(r"(rb_)?vm_exec|libruby", name) for name in sample.names)
