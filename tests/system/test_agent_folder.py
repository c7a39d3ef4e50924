"""An agent's folder as the input of the other commands, and clock times."""

import os
import tarfile
from pathlib import Path

import pytest
from formats import EPOCH_NS, MS, convert, flame, folded, pprof_bytes, report, slice_event, write
from pprof_file import Profile
from support import CHAIN, DATA, assert_chain, ctprof
from viewer import agent_folder, make_odd, serving

pytestmark = pytest.mark.unprivileged

# The first window starts at 2023-11-14T22:13:20Z, and each lasts a minute.
EPOCH = EPOCH_NS // 10**9


def minutes_in(*arguments, **options):
    return sum(folded("agent", *arguments, **options).values()) / 100


@pytest.mark.parametrize(
    "since, until, minutes",
    [
        (None, None, 9),
        (EPOCH + 60, EPOCH + 180, 2),
        (EPOCH + 59.9, EPOCH + 180.1, 4),
        (EPOCH + 200, EPOCH + 200, 1),
        ("2023-11-14T22:20:30Z", None, 2),
        (None, "2023-11-14 23:14+01:00", 1),
        ("2023-11-14 17:16:30", "17:17", 1),
        ("20231114T221620Z", "22:18:20 UTC", 2),
        ("2023-11-14", "now", 9),
    ],
)
def test_windows_that_overlap_count_whole(since, until, minutes):
    agent_folder(range(9), hosts=["db-1"])
    options = [f"--{k}={v}" for k, v in {"since": since, "until": until}.items() if v]
    assert minutes_in(*options, env=os.environ | {"TZ": "EST5"}) == minutes


def test_hosts_merge_and_other_files_are_ignored():
    agent_folder(range(9))
    write("agent/notes.pb.gz", "junk")
    os.mkfifo("agent/pipe-20231114T221320Z.pb.gz")
    done = ctprof(
        "convert", "agent/", "-o", "x", "--since", EPOCH + 400, env=os.environ | {"TZ": "UTC"}
    )
    assert "Read 6 windows, from 2023-11-14 22:19:20 UTC to 2023-11-14 22:22:20 UTC" in done.stderr
    assert "Lost samples (the ring was full): 18" in convert("agent").comments


def test_gaps_are_told():
    agent_folder([0, 1, 3, 6], hosts=["web"])
    said = ctprof("report", "agent", env=os.environ | {"TZ": "UTC"}).stderr
    assert "covers 180 s of that. The longest gap is 120.0 s, from 2023-11-14 22:17:20" in said
    assert "gap" not in ctprof("report", "agent", "--until", EPOCH + 100).stderr
    assert "needs a unit" in ctprof("report", "agent", "--since", 30, status=2).stderr


@pytest.mark.parametrize(
    "wanted, leaves",
    [
        ("cgroup=/a", "ab"),
        ("cgroup=/a/", "b"),
        ("cgroup=/", "abc"),
        ("container=c0ffee", "b"),
        ("pod=p", ""),
        ("pod=p1,p2", "bc"),
        ("pod=p1 pod=p2 cgroup=/ab", "c"),
        ("cpu=3", "d"),
    ],
)
def test_labels_select(wanted, leaves):
    labels = {
        "a": {"cgroup": "/a"},
        "b": {"cgroup": "/a/b", "container": "c0ffee00", "pod": "p1"},
        "c": {"cgroup": "/ab", "pod": "p2"},
        "d": {"cpu": 3},
    }
    write("in", pprof_bytes([([leaf], [1], own) for leaf, own in labels.items()]))
    options = [f"--label={pair}" for pair in wanted.split()]
    assert [row["name"] for row in report("in", *options)["functions"]] == list(leaves)


def test_a_damaged_window_is_named_and_costs_only_itself():
    agent_folder(range(3), hosts=["web"])
    cut = min(Path("agent").iterdir())
    cut.write_bytes(cut.read_bytes()[:-20])
    assert minutes_in() == 2 and cut.name in ctprof("report", "agent").stderr


def test_damaged_windows_are_not_taken_for_a_wrong_time():
    agent_folder(range(3), hosts=["web"])
    write(max(Path("agent").iterdir()), "junk")
    said = ctprof("report", "agent", "--since", EPOCH + 130, status=1).stderr
    assert said.endswith("ctprof: no window of that time could be read\n")


def test_a_window_in_other_units_adds_nothing():
    agent_folder(range(3), hosts=["web"])
    make_odd(max(Path("agent").iterdir()))
    assert convert("agent").types == [("samples", "count"), ("cpu", "nanoseconds")]
    assert minutes_in() == 2


def test_an_odd_first_window_does_not_stand_for_the_folder():
    agent_folder(range(3), hosts=["web"])
    make_odd(min(Path("agent").iterdir()))
    said = ctprof("convert", "agent", "-o", "x", status=1).stderr
    assert "2 of 3 profiles cannot be merged" in said and not Path("x").exists()
    assert minutes_in("--since", EPOCH + 61) == 2
    said = ctprof("view", "agent", "--html=x", status=1).stderr
    assert "2 of 3 profiles cannot be merged" in said and not Path("x").exists()


@pytest.mark.parametrize(
    "since, until, start_ms, end_ms",
    [(1, 1.5, 1000, 1500), (None, 1.5, 0, 1500), (-60, 1.5, 0, 1500), (1, 60, 1000, 3000)],
)
def test_samples_with_times_are_cut_exactly(since, until, start_ms, end_ms):
    samples = [(["f"], [1], {"timestamp": EPOCH_NS + i * 100 * MS + 1}) for i in range(30)]
    write("timed", pprof_bytes(samples, time_nanos=EPOCH_NS, duration_nanos=3000 * MS))
    part = convert(
        "timed", "--until", EPOCH + until, *([f"--since={EPOCH + since}"] if since else [])
    )
    assert part.total() == (end_ms - start_ms) / 100
    assert part.message.time_nanos == EPOCH_NS + start_ms * MS
    assert part.message.duration_nanos == (end_ms - start_ms) * MS


def test_slices_are_chosen_by_clock_times_too():
    events = [slice_event(name, (EPOCH + at) * 10**6, 5) for at, name in enumerate("abc")]
    when = ["--since", EPOCH + 0.5, "--until", EPOCH + 1.5]
    (event,) = report(write("trace", events), "--view", "events", *when)["events"]
    assert event["name"] == "b"


def test_two_periods_of_one_folder_compare():
    agent_folder(range(5), hosts=["web"])
    then = ["--since", EPOCH + 190, "--until", EPOCH + 200]
    assert list(flame("agent", *then, "--base-until", EPOCH + 60, "--elided")) == [
        "app;main;serve_web"
    ]
    write("old", "app;main;old 1\n")
    assert list(flame("agent", *then, "--base", "old", "--elided"))[0].endswith("old")


def test_info_names_what_was_read():
    agent_folder(range(2), hosts=["web"])
    write("later", pprof_bytes([(["f"], [1], {})], time_nanos=EPOCH_NS + 600_000 * MS))
    ctprof("convert", "later", "-o", "later.textpb")
    info = ["agent", "later.textpb", "--view", "info"]
    later = {"path": "later.textpb", "format": "textproto"}
    assert report(*info)["files"] == [{"path": "agent", "format": "pprof"}, later]
    assert report(*info, "--since", EPOCH + 300)["files"] == [later]
    shown = ctprof("report", *info, "--since", EPOCH + 300).stdout
    assert shown.split()[:4] == ["Files", "later.textpb", "(textproto)", "Start"]


def test_the_viewer_takes_clock_times():
    agent_folder(range(9))
    with serving("agent", "--since", EPOCH + 170, "--until", EPOCH + 200) as server:
        assert server.api("flame", type="samples")["total"] == 400


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        ("agent --since 1h", 1, "The first starts at 2023-11-1"),
        ("agent --until 2020-01-01", 1, "no window is of the time until 2020-01-01"),
        ("agent --since yesterday", 2, "--since takes a time such as 03:12"),
        ("agent --since 2023-02-30", 2, "--since takes"),
        ("agent --since 1h --until 2h", 2, "--until 2h is before --since 1h"),
        ("plain --since 1h", 1, "tells no clock time"),
        (".", 1, "no file of an agent's"),
    ],
)
def test_wrong_times(arguments, status, message):
    agent_folder(range(2))
    write("plain", "a 1\n")
    assert message in ctprof("report", *arguments.split(), status=status).stderr


def test_the_first_released_folder_still_opens():
    with tarfile.open(DATA / "agent-1.tar.gz") as archive:
        archive.extractall()
    profile = convert("agent-1")
    assert_chain(profile, *CHAIN)
    assert (profile.labels("host"), profile.total()) == ({"example"}, 223)


@pytest.mark.parametrize("is_timed", [True, False])
def test_an_empty_window_is_timed_as_the_others_are(is_timed):
    agent_folder(range(2), hosts=["web"])
    first, second = sorted(Path("agent").iterdir())
    samples = [(["f"], [1], {"timestamp": EPOCH_NS + i * MS} if is_timed else {}) for i in (1, 2)]
    minute = 60_000 * MS
    write(first, pprof_bytes(samples, time_nanos=EPOCH_NS, duration_nanos=minute))
    write(second, pprof_bytes([], time_nanos=EPOCH_NS + minute, duration_nanos=minute))
    with serving("agent") as server:
        windows = server.api("summary")["main"]["windows"]
        download = Profile(server.get("profile.pb.gz", timeline=1))
    assert len(download.samples) == 1 + is_timed
    assert [window["has_times"] for window in windows] == [is_timed] * 2


def test_a_file_beside_a_folder_keeps_its_hosts():
    agent_folder([0], hosts=["web"])
    samples = [(["f"], [1], {"host": "a"}), (["f"], [2], {"host": "b"}), (["f"], [3], {})]
    write("merged", pprof_bytes(samples, time_nanos=EPOCH_NS, duration_nanos=1000 * MS))
    with serving("agent", "merged") as server:
        windows = server.api("summary")["main"]["windows"]
        rows = server.api("threads", type="samples")["threads"]
    weights = {"web": 100, "a": 1, "b": 2, "merged": 3}
    assert {row["host"]: row["value"] for row in rows} == weights
    assert [window["host"] for window in windows] == list(weights)
