"""Profiles whose frames have files, lines, objects and addresses."""

import gzip
from dataclasses import dataclass

from formats import write
from pprof_file import message_class
from support import ctprof


@dataclass(frozen=True)
class At:
    """A frame. Without a name it has no symbol. `inlined` is the frame that is inlined into it."""

    name: str = ""
    file: str = ""
    line: int = 0
    start: int = 0
    obj: str = "/bin/app"
    address: int = 0
    inlined: "At | None" = None


def sourced_profile(name, samples):
    """Each sample is (frames or names, outermost first; bytes; perhaps labels)."""
    message = message_class()()
    strings, mappings = {"": 0}, {"": 0}

    def string(text):
        return strings.setdefault(text, len(strings))

    def lines(at):
        if not at or not at.name:
            return []
        function = {"name": string(at.name), "filename": string(at.file), "start_line": at.start}
        number = message.function.add(id=len(message.function) + 1, **function).id
        return lines(at.inlined) + [{"function_id": number, "line": at.line}]

    def location(at):
        at = At(at) if isinstance(at, str) else at
        if at.obj not in mappings:
            mappings[at.obj] = len(mappings)
            message.mapping.add(id=mappings[at.obj], memory_limit=2**40, filename=string(at.obj))
        fields = {"mapping_id": mappings[at.obj], "address": at.address, "line": lines(at)}
        return message.location.add(id=len(message.location) + 1, **fields).id

    message.sample_type.add(type=string("space"), unit=string("bytes"))
    for frames, value, *labels in samples:
        sample = message.sample.add(location_id=map(location, reversed(frames)), value=[value])
        for key, label in (labels[0] if labels else {}).items():
            fields = {"str": string(label)} if isinstance(label, str) else {"num": label}
            sample.label.add(key=string(key), **fields)
    message.string_table.extend(strings)
    return write(name, gzip.compress(message.SerializeToString()))


def text_of(*arguments):
    """The lines of a report, with single spaces."""
    return [" ".join(line.split()) for line in ctprof("report", *arguments).stdout.splitlines()]
