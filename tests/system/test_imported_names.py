"""What readers add to a file's own names and counts."""

import pytest
from formats import MS, convert, cpuprofile, folded, report, write
from traces import kineto, on_host

pytestmark = pytest.mark.unprivileged
MANGLED = {"_Z4betav": "beta", "_RNvCs1234_4mini4work": "mini::work", "_Zebra": "_Zebra"}


@pytest.mark.parametrize(
    "form", ["{} 1\n", "app 7 1.000001: cpu-clock:\n\t4011 {}+0x4 (/a)\n  a.cc:9\n\n"]
)
def test_mangled_names_are_demangled(form):
    profile = convert(write("in", "".join(map(form.format, MANGLED))))
    lines = [sample.locations[0].lines[0] for sample in profile.samples]
    assert {line.system_name: line.name for line in lines} == MANGLED
    assert {line.line for line in lines} == {9 if "a.cc" in form else 0}


def test_a_v8_profile_has_cpu_time():
    name = write("p.cpuprofile", cpuprofile())
    assert (report(name)["sample_type"], report(name)["total"]) == ("samples", 3)
    assert report(name, "--sample-type", "cpu")["total"] == 3 * MS


def test_profiler_steps_add_up():
    events = [on_host(f"ProfilerStep#{n}", 100 * n, 50, "user_annotation") for n in (1, 2, 3)]
    events += [on_host("aten::mm", 100 * n + 10, 20) for n in (1, 2, 3)]
    name = write("t.json", kineto(events))
    found = {stack.partition("Profiler")[2]: ns for stack, ns in folded(name).items()}
    assert found == {"Step": 90_000, "Step;aten::mm": 60_000}
    assert len({event["name"] for event in report(name, "--view", "events")["events"]}) == 4
