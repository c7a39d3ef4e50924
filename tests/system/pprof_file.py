"""Reads a profile with Google's protobuf library, which shares no code with ctprof's writer."""

import functools
import gzip
import os
from dataclasses import dataclass
from pathlib import Path

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

ROOTS = ("_start", "_dl_start_user", "clone", "clone3", "__clone", "__clone3", "thread_start")


@functools.cache
def message_class(name="perftools.profiles.Profile"):
    described = Path(os.environ["CTPROF_DESCRIPTOR"]).read_bytes()
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString(described).file:
        pool.Add(file)
    descriptor = pool.FindMessageTypeByName(name)
    if hasattr(message_factory, "GetMessageClass"):
        return message_factory.GetMessageClass(descriptor)
    return message_factory.MessageFactory(pool).GetPrototype(descriptor)


@dataclass(frozen=True)
class Mapping:
    file: str
    build_id: str
    start: int
    limit: int
    offset: int
    has_functions: bool
    has_lines: bool


@dataclass(frozen=True)
class Line:
    name: str
    system_name: str
    file: str
    line: int
    start_line: int


@dataclass(frozen=True)
class Location:
    mapping: Mapping | None
    address: int
    lines: tuple

    @property
    def file(self):
        return self.mapping.file if self.mapping else ""

    @property
    def in_kernel(self):
        return self.file.startswith("[kernel")

    @property
    def elf_address(self):
        return self.address & 0xFFFFFFFF


@dataclass
class Sample:
    locations: list
    values: dict
    labels: dict

    @functools.cached_property
    def names(self):
        """Leaf first, with the inlined functions."""
        return [line.name for location in self.locations for line in location.lines]

    @functools.cached_property
    def user_functions(self):
        """Root first, without the inlined functions. A sample in ctprof's hooks has none."""
        if self.names[-1:] == ["[ctprof]"]:
            return []
        return [
            at.lines[-1].name for at in reversed(self.locations) if at.lines and not at.in_kernel
        ]

    @property
    def is_marked(self):
        return bool(self.names) and self.names[-1].startswith("[incomplete: ")

    @property
    def is_whole(self):
        """Judged by the root's name, and not by what ctprof claims."""
        return bool(self.user_functions) and self.user_functions[0] in ROOTS

    def has(self, *chain):
        """Whether these functions call one another directly, outermost first."""
        return f"\0{chr(0).join(chain)}\0" in f"\0{chr(0).join(self.user_functions)}\0"


class Profile:
    def __init__(self, data):
        self.message = message = message_class().FromString(gzip.decompress(data))
        self.strings = text = list(message.string_table)
        self.types = [(text[t.type], text[t.unit]) for t in message.sample_type]
        self.comments = [text[index] for index in message.comment]
        mappings = {
            m.id: Mapping(
                text[m.filename],
                text[m.build_id],
                m.memory_start,
                m.memory_limit,
                m.file_offset,
                m.has_functions,
                m.has_line_numbers,
            )
            for m in message.mapping
        }
        functions = {function.id: function for function in message.function}

        def line(entry):
            f = functions[entry.function_id]
            return Line(
                text[f.name], text[f.system_name], text[f.filename], entry.line, f.start_line
            )

        locations = {
            at.id: Location(mappings.get(at.mapping_id), at.address, tuple(map(line, at.line)))
            for at in message.location
        }
        self.mappings, self.locations = list(mappings.values()), list(locations.values())
        self.samples = [
            Sample(
                [locations[index] for index in sample.location_id],
                {name: value for (name, _), value in zip(self.types, sample.value, strict=True)},
                {text[x.key]: text[x.str] if x.str else x.num for x in sample.label},
            )
            for sample in message.sample
        ]

    def total(self, where=lambda sample: True, of="samples"):
        return sum(sample.values[of] for sample in self.samples if where(sample))

    def labels(self, key):
        return {sample.labels.get(key) for sample in self.samples}

    def within(self, function):
        return [sample for sample in self.samples if function in sample.names]
