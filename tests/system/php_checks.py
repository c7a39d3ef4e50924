"""Judges a profile of workloads/php/calls.php by the stacks that PHP itself has printed."""

import json
import re
from pathlib import Path

from support import WORKLOADS, assert_share, count, line_of

CALLS = WORKLOADS / "php/calls.php"


def php_lines(sample):
    """Leaf first."""
    return [at.lines[0] for at in sample.locations if at.file == "[php]"]


def php_names(sample):
    """Root first."""
    return [line.name for line in reversed(php_lines(sample))]


def own_name(frame):
    """What PHP calls a function, in our form. Closures are told by their files and lines."""
    if "{closure" in frame["function"]:
        return "{closure}"
    if frame["function"] in ("require", "eval"):
        return {"require": "{main:included.php}", "eval": "{eval}"}[frame["function"]]
    prefix = frame["class"].partition("\0")[0] + "::" if "class" in frame else ""
    return prefix + frame["function"]


def own_stack(frames):
    """The callers of spin(). In PHP's form, each frame has the place from which it was called."""
    names = [own_name(frame) for frame in frames[1:]] + ["{main:calls.php}"]
    return tuple((n, f.get("file", ""), f.get("line", 0)) for n, f in zip(names, frames))


def our_stack(sample):
    lines = php_lines(sample)
    callers = lines[[line.name for line in lines].index("Shop\\spin") + 1 :]
    return tuple((re.sub(r"^{closure:.*", "{closure}", c.name), c.file, c.line) for c in callers)


def without_waiting_lines(stack):
    """Before 8.4, PHP gives the line after a `yield from`, and we that of the statement."""
    waits = {"Shop\\middle_items": "from inner_items", "Shop\\outer_items": "from middle_items"}
    return tuple((n, f, line_of(CALLS, waits[n]) if n in waits else at) for n, f, at in stack)


def check_stacks(profile, output, least=5):
    printed = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    wanted = {without_waiting_lines(own_stack(entry["frames"])) for entry in printed}
    samples = [s for s in profile.samples if "Shop\\spin" in php_names(s)]
    assert len(wanted) == len(printed) > 0
    assert [our_stack(s)[:8] for s in samples if our_stack(s) not in wanted] == []
    for stack in wanted:
        assert count([s for s in samples if our_stack(s) == stack]) >= least, stack[:4]
    assert_share(samples, lambda sample: not sample.is_marked, 0.98, least)
    return samples


def check_running_line(samples):
    leaves = [s for s in samples if php_names(s)[-1] == "Shop\\burn"]
    hot, start = line_of(CALLS, "the hot line"), line_of(CALLS, "function burn")
    assert_share(leaves, lambda s: php_lines(s)[0].line == hot, 0.95, least=20)
    assert {(Path(php_lines(s)[0].file), php_lines(s)[0].start_line) for s in leaves} == {
        (CALLS, start)
    }
