"""Judges recordings of the workloads in tests/workloads/node."""

import json
from urllib.parse import unquote

from support import WORKLOADS, assert_share, line_of

STACKS = WORKLOADS / "node/stacks.js"
HOT = WORKLOADS / "node/hot.js"


def script_lines(sample):
    """Leaf first, without builtins."""
    lines = [line for at in sample.locations if at.file == "[v8]" for line in at.lines]
    return [line for line in lines if line.file]


def script_names(sample):
    return [line.name for line in script_lines(sample)]


def places(sample):
    return [(line.name, line.line) for line in script_lines(sample)]


def in_hot(name, marker):
    return name, line_of(HOT, marker)


def check_stacks(profile, printed):
    """All samples in spin() have a stack that V8 has printed, and each such stack has some."""
    wanted = {
        tuple(
            (name or "(anonymous)", unquote(file.removeprefix("file://")), line)
            for name, file, line in json.loads(stack)
        )
        for stack in printed.splitlines()
    }
    # Before the last round spin() returns at once, and some stacks are others.
    first = line_of(STACKS, "new Error")
    samples = [s for s in profile.within("spin") if dict(places(s))["spin"] >= first]
    assert_share(samples, lambda s: s.is_whole, 0.8)
    found = {
        tuple((at.name, at.file, at.line) for at in script_lines(s))[
            script_names(s).index("spin") + 1 :
        ]
        for s in samples
        if s.is_whole
    }
    assert len(wanted) >= 17, printed
    assert not found - wanted, [stack[:6] for stack in found - wanted]
    assert not wanted - found, [stack[:6] for stack in wanted - found]


def check_long_loop(profile, share=0.9, least=100):
    wanted = [
        in_hot("digest", "hot line"),
        in_hot("handle", "call of digest"),
        in_hot("longLoop", "call of handle"),
    ]
    samples = profile.within("longLoop")
    assert_share(samples, lambda s: s.is_whole and places(s)[:3] == wanted, share, least)
