"""--focus, --ignore, --hide and --code."""

import pytest
from formats import flame, folded, report, write
from sourced import At, sourced_profile
from support import ctprof

pytestmark = pytest.mark.unprivileged
SYSCALL = At("sys_read", obj="[kernel.kallsyms]")


@pytest.fixture
def mixed():
    script = At("load", "/app/job.py", 3, 1, "[python]")
    read = At("read", obj="/lib/libc.so.6")
    work = At("work", "/src/work.c", inlined=At("spin", "/src/spin.h"))
    samples = [(["main", script, read, SYSCALL], 1), (["main", work], 10), ([SYSCALL], 100)]
    return sourced_profile("mixed", samples)


@pytest.mark.parametrize(
    "options, stacks",
    [
        (["--focus=^spin$"], {"main;work;spin": 10}),
        ([r"--focus=job\.py"], {"main;load;read;sys_read": 1}),
        (["--focus=libc"], {"main;load;read;sys_read": 1}),
        (
            ["--focus=(?i)SPIN", "--focus=load"],
            {"main;work;spin": 10, "main;load;read;sys_read": 1},
        ),
        (["--ignore=^main$"], {"sys_read": 100}),
        (["--focus=main", "--ignore=sys_"], {"main;work;spin": 10}),
        (["--hide=^(work|sys_read|load)$"], {"main;spin": 10, "main;read": 1}),
        (["--focus=spin", "--hide=spin"], {"main;work": 10}),
        (["--code=script"], {"load": 1}),
        (["--code=user"], {"main;work;spin": 10, "main;load;read": 1}),
        (["--code=script", "--dso=[kernel.kallsyms]"], {"load": 1}),
    ],
)
def test_report_and_convert_keep_the_same_stacks(mixed, options, stacks):
    assert flame(mixed, *options) == stacks
    assert report(mixed, *options)["total"] == sum(stacks.values())
    ctprof("convert", mixed, *options, "-o", "part.pb.gz")
    assert flame("part.pb.gz") == stacks


def test_hidden_frames_give_their_weight_to_their_callers_on_both_sides():
    write("new", "main;f;memcpy 6\nmain;f 1\n")
    write("old", "main;f;memcpy 2\n")
    assert folded("new", "--hide=memcpy") == {"main;f": 7}
    first = report("new", "--base=old", "--hide=memcpy")["functions"][0]
    assert (first["name"], first["self"], first["base_self"]) == ("f", 7, 2)


def test_a_script_is_known_in_other_tools_stacks():
    write("p", "main;run (job.py:12);_PyEval;step (lib/model.py:7);memcpy 3\n")
    assert folded("p", "--code=script") == {"run (job.py:12);step (lib/model.py:7)": 3}


def test_a_wakers_marker_stays():
    write("p", "main;wait (a.py:1);futex;[woken by b];main;post (a.py:9);wake 1\n")
    assert folded("p", "--code=script") == {"wait (a.py:1);[woken by b];post (a.py:9)": 1}


@pytest.mark.parametrize(
    "option, said",
    [
        ("--focus=nope", "no frame matches --focus nope"),
        ("--ignore=nope", "No frame matches --ignore nope"),
        ("--hide=nope", "No frame matches --hide nope"),
        ("--code=script", "no frame of Python"),
        ("--label=rank=7", "none has rank=7. Others have 1, 0."),
        ("--label=pod=a", "none has pod=a. `ctprof report --view info`"),
    ],
)
def test_a_filter_that_matches_nothing_is_named(option, said):
    sourced_profile("p", [(["f"], 1, {"rank": "0"}), (["f"], 2, {"rank": "1"})])
    for command in ["report"], ["convert", "-o", "out.pb.gz"], ["view", "--html=out.html"]:
        assert said in ctprof(*command, "p", option).stderr


def test_options_that_have_no_effect_are_named(mixed):
    assert "hide nothing" in ctprof("report", mixed, "--view=devices", "--hide=main").stderr
    page = ["view", mixed, "--html=out.html", "--source-path=."]
    assert "--with-source" in ctprof(*page).stderr
    assert "no effect" not in ctprof(*page, "--with-source").stderr


@pytest.mark.parametrize(
    "option", ["--focus=(", "--ignore=", "--hide=" + "a" * 20000, "--code=c"], ids=lambda o: o[:9]
)
def test_a_bad_value_is_wrong_usage(mixed, option):
    assert option.split("=")[0] + " takes" in ctprof("report", mixed, option, status=2).stderr


def test_an_explosive_pattern_is_refused():
    write("p", "a" * 80 + "! 1\n")
    assert "takes too long" in ctprof("report", "p", "--focus=^(a|aa)+$", status=1).stderr
