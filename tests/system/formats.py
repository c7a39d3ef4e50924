"""Runs convert and report, and makes small files in each format."""

import glob
import gzip
import json
import random
from collections import Counter
from pathlib import Path

from pprof_file import message_class
from support import ctprof, load

# Ubuntu's perf on PATH is a wrapper that wants the tools of the running kernel. Any will do.
PERF = [*glob.glob("/usr/lib/linux-tools/*/perf"), "perf"][0]

EPOCH_NS = 1_700_000_000 * 10**9
MS = 10**6

PERF_SCRIPT = """\
app 10/11 [000] 100.250000:    1000000 cpu-clock:
\tffffffff81000010 sys_read+0x10 ([kernel.kallsyms])
\t            1200 read+0x4 (/lib/libc.so.6)
\t            1100 main+0x20 (/bin/app)

swapper 0/0 [001] 100.500000:    1000000 cpu-clock:
\tffffffff81000020 do_idle+0x1 ([kernel.kallsyms])

GC 2 [old] 10/12 [001] 101.000000:    1000000 cpu-clock:
\t            1300 sweep(int, char (*)[2])+0x8 (/bin/app)
\t            1100 main+0x20 (/bin/app)

other 20/20 [000] 102.750000:    1000000 cpu-clock:
\t            1400 work+0x8 (/opt/other (deleted))

"""
PERF_STACKS = {
    "app;main;read;sys_read_[k]": 1,
    "GC 2 [old];main;sweep(int, char (*)[2])": 1,
    "other;work": 1,
}


def write(name, contents):
    if isinstance(contents, (dict, list)):
        contents = json.dumps(contents)
    Path(name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return name


def convert(*arguments):
    ctprof("convert", "-o", "out.pb.gz", *arguments)
    return load("out.pb.gz")


def report(*arguments):
    return json.loads(ctprof("report", "--json", *arguments).stdout)


def parse_folded(text):
    lines = (line.rpartition(" ") for line in text.split("\n") if line)
    return {stack: int(count) for stack, _, count in lines}


def folded(*arguments, **options):
    return parse_folded(ctprof("convert", "--to", "folded", "-o-", *arguments, **options).stdout)


def paths(tree, key="value", above=()):
    """Each node's `key` by its names, where it is not zero."""
    found = Counter({";".join(above): tree[key]} if tree[key] else {})
    for child in tree["children"]:
        found.update(paths(child, key, (*above, child["name"])))
    return dict(found)


def flame(*arguments, key="value"):
    return paths(report("--view", "flame", *arguments), key)


def v8_node(number, name, url="", line=-1, **more):
    frame = {"functionName": name, "url": url, "lineNumber": line, "columnNumber": line}
    return {"id": number, "callFrame": frame, **more}


def cpuprofile(start_us=5_000_000):
    """Samples at 1, 2, 3 and 1003 ms. The second is idle."""
    nodes = [
        v8_node(1, "(root)", children=[2, 3]),
        v8_node(2, "(idle)"),
        v8_node(3, "", "file:///app/main.js", 0, children=[4]),
        v8_node(4, "parse", "file:///app/node_modules/@a/b/index.js", 9),
    ]
    return {
        "nodes": nodes,
        "startTime": start_us,
        "endTime": start_us + 2_500_000,
        "samples": [4, 2, 3, 4],
        "timeDeltas": [1000, 1000, 1000, 1_000_000],
    }


def slice_event(name, ts, dur, pid=1, tid=1, **more):
    return {"ph": "X", "name": name, "ts": ts, "dur": dur, "pid": pid, "tid": tid, **more}


def name_event(kind, name, **ids):
    return {"ph": "M", "name": f"{kind}_name", "args": {"name": name}, **ids}


def nflxprofile(start=10.5, **fields):
    """`nodes` and `params` are dictionaries."""
    nodes = [{"key": key, "value": node} for key, node in fields.pop("nodes").items()]
    params = [{"key": key, "value": "true"} for key in fields.pop("params", ())]
    message = message_class("nflxprofile.Profile")(
        start_time=start, end_time=start + 2, nodes=nodes, params=params, **fields
    )
    return message.SerializeToString()


def pprof_bytes(samples, types=(("samples", "count"),), comments=(), has_mapping=True, **header):
    """Each sample is (names, outermost first; values; labels). A name may be (name, file)."""
    message = message_class()(**header)
    strings, ids = {"": 0}, {}

    def string(text):
        return strings.setdefault(text, len(strings))

    def location(frame):
        if frame not in ids:
            name, file = frame if isinstance(frame, tuple) else (frame, "")
            number = ids[frame] = 7 * (len(ids) + 1)
            names = {"name": string(name), "system_name": string(f"_{name}")}
            message.function.add(id=number, filename=string(file), **names)
            line = [{"function_id": number, "line": number}]
            mapping = 3 if has_mapping else 0
            message.location.add(id=number, mapping_id=mapping, address=4096 + number, line=line)
        return ids[frame]

    message.mapping.add(id=3, memory_start=4096, memory_limit=2**63, filename=string("/bin/x"))
    for kind, unit in types:
        message.sample_type.add(type=string(kind), unit=string(unit))
    message.period_type.CopyFrom(message.sample_type[-1])
    message.comment.extend(map(string, comments))
    for names, values, labels in samples:
        sample = message.sample.add(location_id=map(location, reversed(names)), value=values)
        for key, value in labels.items():
            unit = "nanoseconds" if key == "timestamp" else "id"
            if isinstance(value, str):
                sample.label.add(key=string(key), str=string(value))
            else:
                sample.label.add(key=string(key), num=value, num_unit=string(unit))
    message.string_table.extend(strings)
    return gzip.compress(message.SerializeToString())


NAMES = ["main", "a b", "f<int>(x) 7", 'q"\\', "名前", "operator->", "#", "[x]", "𝄞", "e\\x41"]


def random_samples(seed):
    """A thread has at most one sample in each millisecond, and samples are in time order."""
    chance = random.Random(seed)
    stacks = [chance.choices(NAMES, k=chance.randint(1, 9)) for _ in range(chance.randint(1, 12))]
    samples = []
    for tick in sorted(chance.sample(range(3000), 5) + list(range(3000, 3100))):
        for tid in chance.sample(range(1, 5), chance.randint(0, 3)):
            labels = {"pid": 1 + tid // 3, "tid": tid, "comm": f"p {tid // 3}", "thread": f"t{tid}"}
            labels["timestamp"] = EPOCH_NS + tick * MS + 123
            samples.append((chance.choice(stacks), [1, MS], labels))
    return samples


def timed_profile(name, samples, **more):
    types = (("samples", "count"), ("cpu", "nanoseconds"))
    header = {"time_nanos": EPOCH_NS + 123, "duration_nanos": 4000 * MS, "period": MS}
    return write(name, pprof_bytes(samples, **({"types": types} | header | more)))
