"""`report --base-label` and `--fail-above`."""

import json

import pytest
from formats import EPOCH_NS, MS, flame, report, timed_profile, write
from support import ctprof
from viewer import run_of

pytestmark = pytest.mark.unprivileged
SPAN = ("# ctprof 0.1.0", "# A span of time")


@pytest.fixture
def job():
    """In each of two seconds, rank R has R + 1 samples. Its process is appR, with the pid R + 1."""
    samples = []
    for rank in range(3):
        labels = {"rank": str(rank), "comm": f"app{rank}", "pid": rank + 1, "pod": "p"}
        for ms in [*range(rank + 1), *range(1000, 1001 + rank)]:
            samples.append(
                (["main", "f"], [1, MS], labels | {"timestamp": EPOCH_NS + 123 + ms * MS})
            )
    return timed_profile("job", samples)


@pytest.mark.parametrize(
    "options, totals",
    [
        ("--label=rank=2 --base-label=rank=0", (6, 2)),
        ("--label=rank=2 --label=pod=p --base-label=rank=0,1", (6, 6)),
        ("--comm=app2 --base-label=comm=app1", (6, 4)),
        ("--pid=3 --base-label=pid=1", (6, 2)),
        ("--label=rank=2 --base-label=rank=0 --start=1", (3, 1)),
        ("--label=rank=2 --base-label=rank=0 --start=1 --base-start=0", (3, 2)),
        ("--label=rank=2 --base-label=rank=1 --base=job --start=1", (3, 4)),
    ],
)
def test_the_base_is_the_same_selection_under_another_label(job, options, totals):
    found = report(job, *options.split())
    assert (found["total"] // MS, found["base_total"] // MS) == totals


def test_trees_of_processes_with_different_names_pair_up(job):
    options = "--label=rank=2", "--base-label=rank=0", "--compare=amount"
    assert flame(job, *options, key="d") == {"main;f": 4}
    assert flame(job, "--label=rank=0,2", *options[1:], key="d") == {"app2;main;f": 6}


def test_a_wrong_base_label_is_explained(job):
    error = ctprof("report", job, "--label=rank=2", "--base-label=rank=9", status=1).stderr
    assert "none has rank=9. Others have 2, 1, 0" in error and "the base has no cpu" in error
    assert "--base-label takes" in ctprof("report", job, "--base-label=rank", status=2).stderr
    assert "includes the base" in ctprof("report", job, "--base-label=rank=0").stderr


def verdict(*arguments, status):
    return ctprof("report", *arguments, status=status).stderr.splitlines()[-1]


@pytest.mark.parametrize("options", [[], ["--json"], ["--view=flame"], ["--by=comm"]])
def test_the_gate_fails_only_above_its_limit(options):
    both = run_of("new", 1.2), "--base", run_of("old", 1), *options
    assert verdict(*both, "--fail-above=20%", status=0).startswith("Passed")
    said = verdict(*both, "--fail-above=19.5", status=3)
    assert said.startswith("Failed") and said.endswith("20.0% in amount. The limit is +19.5%.")
    assert "fell by 16.7%" in verdict("old", "--base=new", *options, "--fail-above=0", status=0)


def test_a_failed_gate_still_prints_its_json():
    both = run_of("new", 3), "--base", run_of("old", 1)
    done = ctprof("report", *both, "--json", "--fail-above=150", status=3)
    assert json.loads(done.stdout)["base_total"] == 1000 * MS


def test_spans_of_time_are_judged_by_rate():
    both = run_of("new", 1, comments=SPAN), "--base", run_of("old", 4, comments=SPAN, busy=0.5)
    assert "100.0% in rate" in verdict(*both, "--fail-above=50", status=3)
    assert "fell by 50.0%" in verdict(*both, "--fail-above=50", "--compare=amount", status=0)


def test_bare_counts_are_judged_by_the_selections_share():
    both = write("new", "m;f 30\nm;g 70\n"), "--base", write("old", "m;f 200\nm;g 800\n")
    said = verdict(*both, "--focus=f", "--fail-above=20", status=3)
    assert "grew by 50.0% in share, from 20.0% to 30.0% of the whole" in said
    verdict(*both, "--focus=g", "--fail-above=20", status=0)
    assert "could never fail" in verdict(*both, "--fail-above=20", status=1)
    verdict(*both, "--compare=share", "--fail-above=20", status=0)
    verdict("old", "--base=new", "--compare=amount", "--fail-above=20", status=3)


def test_labels_can_be_gated(job):
    verdict(job, "--label=rank=1", "--base-label=rank=0", "--fail-above=99", status=3)


def test_an_empty_side_is_a_failure_and_no_verdict():
    write("with", "m;f 1\n"), write("without", "m 1\n")
    for new, old in ("with", "without"), ("without", "with"), ("without", "without"):
        options = "--focus=f", "--compare=amount", "--fail-above=1000"
        assert "nothing to compare" in verdict(new, "--base", old, *options, status=1)


@pytest.mark.parametrize("limit", ["", "%", "-5", "x", "5%%", "nan", "1e99"])
def test_a_bad_limit_is_wrong_usage(job, limit):
    done = ctprof("report", job, "--base=job", f"--fail-above={limit}", status=2)
    assert "--fail-above takes" in done.stderr


def test_the_gate_needs_a_base(job):
    assert "needs --base" in ctprof("report", job, "--fail-above=5", status=2).stderr
