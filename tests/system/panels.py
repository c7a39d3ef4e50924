"""Profiles with files, lines and labels for the viewer's panels, and ways to read those."""

import gzip
from pathlib import Path

from formats import EPOCH_NS, MS, write
from pprof_file import message_class

ROWS = """return [...document.querySelectorAll(arguments[0])].map((row) =>
  [...row.cells].map((cell) => cell.innerText.replace(/\\s+/g, " ").trim()))"""

SPANS = ("off_cpu", "runnable", "wakeup")  # these have a count as well

SOURCE = """\
def parse(text):
    words = text.split()
    # SECRET_IN_SOURCE <b>
    return convert(words)

def step():
    parse("1")
    pack()
"""


def profile_with_lines(name, samples, types=("cpu",)):
    """
    Each sample is (frames, outermost first; milliseconds of each type; labels), and a frame is
    (function, file, line, object). It lasts 4 s, and its label `at` is a time in milliseconds.
    """
    message = message_class()(time_nanos=EPOCH_NS, duration_nanos=4000 * MS)
    strings, mappings, functions, locations = {"": 0}, {}, {}, {}

    def string(text):
        return strings.setdefault(text, len(strings))

    def add(table, known, key, **fields):
        if key not in known:
            known[key] = table.add(id=len(known) + 1, **fields).id
        return known[key]

    def location(frame):
        function, file, line, path = frame
        names = {"name": string(function), "filename": string(file)}
        lines = [
            {"function_id": add(message.function, functions, frame[:2], **names), "line": line}
        ]
        mapping = add(message.mapping, mappings, path, filename=string(path)) if path else 0
        return add(message.location, locations, frame, mapping_id=mapping, line=lines)

    for kind in types:
        if kind in SPANS:
            message.sample_type.add(type=string(f"{kind}_samples"), unit=string("count"))
        message.sample_type.add(type=string(kind), unit=string("nanoseconds"))
    message.default_sample_type = string(types[0])
    for frames, values, labels in samples:
        ids = [location(frame) for frame in reversed(frames)]
        sample = message.sample.add(location_id=ids)
        for kind, value in zip(types, values):
            sample.value.extend([min(value, 1)] * (kind in SPANS) + [value * MS])
        for key, value in labels.items():
            if key == "at":
                when = {"num": EPOCH_NS + value * MS, "num_unit": string("nanoseconds")}
                sample.label.add(key=string("timestamp"), **when)
            elif isinstance(value, str):
                sample.label.add(key=string(key), str=string(value))
            else:
                sample.label.add(key=string(key), num=value, num_unit=string("id"))
    message.string_table.extend(strings)
    return write(name, gzip.compress(message.SerializeToString()))


def job_profile(name="job.pb.gz", packing=400):
    """Two ranks parse for 300 ms each. Later, rank 1 alone packs, in a library and the kernel."""
    script = str(Path("job.py").resolve())
    write(script, SOURCE)
    main = ("main", "/src/main.c", 9, "/bin/python")
    parse = [main, ("step", script, 7, ""), ("parse", script, 2, "")]
    convert = [
        *parse[:2],
        ("parse", script, 4, ""),
        ("convert", "/src/number.c", 30, "/bin/python"),
    ]
    pack = [main, ("step", script, 8, ""), ("deflate", "/src/deflate.c", 50, "/lib/libz.so")]
    fault = [*pack, ("page_fault", "", 0, "[kernel.kallsyms]")]
    tasks = [{"pid": 10 + r, "comm": "python", "rank": r, "pod_name": f"pod-{r}"} for r in (0, 1)]
    samples = [(parse, [200], task | {"at": 500}) for task in tasks]
    samples += [(convert, [100], task | {"at": 1500}) for task in tasks]
    samples += [(pack, [packing - 100], tasks[1] | {"at": 2500})]
    samples += [(fault, [100], tasks[1] | {"at": 3500})]
    return profile_with_lines(name, samples)


def convoy_profile(name="convoy.pb.gz"):
    """`worker` waits for a lock that `refresher` holds, and for a CPU. `pool` never wakes."""

    def own(function, line):
        return [("main", "/src/app.c", 3, "/bin/app"), (function, "/src/app.c", line, "/bin/app")]

    def inside(call, system_call):
        kernel = [f"__x64_sys_{system_call}", "schedule", "__schedule"]
        return [(call, "", 0, "/usr/lib/libc.so.6")] + [
            (function, "", 0, "[kernel.kallsyms]") for function in kernel
        ]

    def task(tid, thread, at):
        return {"pid": 1, "tid": tid, "comm": "app", "thread": thread, "at": at}

    locked = own("lookup", 20) + inside("pthread_mutex_lock", "futex")
    woken = [*locked, ("[woken by refresher]", "", 0, ""), *own("refresh", 40)]
    samples = [
        (own("lookup", 21), [1000, 0, 0, 0, 1000], task(1, "worker", 0)),
        (locked, [0, 2000, 0, 0, 2000], task(1, "worker", 1000)),
        (woken, [0, 0, 0, 2000, 0], task(1, "worker", 1000)),
        (own("lookup", 21), [0, 0, 1000, 0, 1000], task(1, "worker", 3000)),
        (own("refresh", 39), [4000, 0, 0, 0, 4000], task(2, "refresher", 0)),
        (own("idle", 60) + inside("read", "read"), [0, 4000, 0, 0, 4000], task(3, "pool", 0)),
    ]
    return profile_with_lines(name, samples, ("cpu", "off_cpu", "runnable", "wakeup", "wall"))


def press(page, *keys):
    """Each goes to whatever has the focus by then."""
    for key in keys:
        page.press(key)


def open_tab(page, name):
    page.click(f"#tabs [value={name}]")


def shown_tab(page):
    return page.text("#tabs [aria-selected=true]")


def rows(page, table="table"):
    """The text of each cell."""
    return page.script(ROWS, f"#panel {table} tbody tr")


def names(page, table="table"):
    return [row[0] for row in rows(page, table)]


def row(page, start):
    index = next(i for i, name in enumerate(names(page)) if name.startswith(start))
    return page.script("return document.querySelectorAll('#panel tbody tr')[arguments[0]]", index)


def click_row(page, start, button="td button"):
    page.click(row(page, start).find_element("css selector", button))


def click_button(page, text, within="#panel-head"):
    page.click(page.with_text(f"{within} button", text))
