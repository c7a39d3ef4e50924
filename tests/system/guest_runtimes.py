"""What each guest runs of the language runtimes, and how its recording is judged."""

from dataclasses import dataclass
from typing import Callable

import ruby_checks
from python_checks import CALLS, CHECKS


@dataclass(frozen=True)
class Runtime:
    # For bash, in the guest's folder. It sees this tree at the same path.
    script: str
    # Takes the profile and the guest.
    judge: Callable
    # Takes the guest's folder, and builds there what the script needs.
    prepare: Callable = lambda folder: None
    options: str = ""


def judge_python(profile, guest):
    for check in CHECKS:
        check(profile, 11)


RUBY_CASES = ["methods", "blocks", "sort", "thread", "fiber", "fork"]


def judge_ruby(profile, guest):
    ruby_checks.check_names(profile, RUBY_CASES, least=5)
    ruby_checks.check_natives(profile)


RUNTIMES = {
    "python": Runtime(f"/usr/bin/python3 {CALLS} 0.15", judge_python),
    "ruby": Runtime(
        f"ruby --disable-gems {ruby_checks.CALLS} 0.3 {' '.join(RUBY_CASES)}", judge_ruby
    ),
}
