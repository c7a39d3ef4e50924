"""Small files that would take huge time or memory. test_read.py has those of plain gzip."""

import gzip
import resource
import struct

import pytest
from formats import folded, write
from perf_files import ZSTD_HEAD, record, zstd_block, zstd_frame
from pprof_file import message_class
from support import ctprof

pytestmark = pytest.mark.unprivileged

ATTR = struct.pack("<IIQQQQQ16x", 1, 64, 0, 1000, 0x1 | 0x2, 0, 0)
PIPE_HEAD = b"PERFILE2" + struct.pack("<Q", 16) + record(64, 0, ATTR)


def refusal(contents, *words, gigabytes=1):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (gigabytes << 30, gigabytes << 30))

    words = words or ("report",)
    return ctprof(*words, write("bomb", contents), status=1, preexec_fn=limit_memory).stderr


def pprof(text="f", locations=1, lines=1, stacks=([1],), **more):
    message = message_class()(
        string_table=["", "samples", "count", text],
        sample_type=[{"type": 1, "unit": 2}],
        function=[{"id": 1, "name": 3}],
        location=[{"id": n + 1, "line": [{"function_id": 1}] * lines} for n in range(locations)],
        sample=[{"location_id": stack, "value": [1]} for stack in stacks],
        **more,
    )
    return gzip.compress(message.SerializeToString(), 1)


def test_zstd_in_perf_data():
    hardware_trace = record(71, 0, struct.pack("<Q", 1 << 40))
    frame = zstd_frame(hardware_trace, b"\0", 16000)
    assert "inflates to over 600 times" in refusal(PIPE_HEAD + record(81, 0, frame))


def test_copies_of_one_stack_are_no_bomb():
    """Each sample is a block as it is, and then a run of zeros."""
    start = struct.pack("<IHHQII", 9, 2, 60024, 0x1000, 1, 1)
    blocks = zstd_block(0, len(start)) + start + zstd_block(1, 60000) + b"\0"
    frames = [ZSTD_HEAD + blocks * 1000, blocks * 1000, blocks * 1000 + zstd_block(0, 0, True)]
    write("perf.data", PIPE_HEAD + b"".join(record(81, 0, frame) for frame in frames))
    assert sum(folded("perf.data").values()) == 3000


def test_perf_data_whose_sections_are_all_of_it():
    size = 104 + 80 * 4096
    header = struct.pack("<8s8Q32x", b"PERFILE2", 104, 80, 104, size - 104, 104, 8, 0, 0)
    assert "its parts overlap" in refusal(header + (ATTR + struct.pack("<QQ", 0, size)) * 4096)


def test_a_long_name_that_is_used_often():
    name = "x" * (1 << 20)
    assert "counted at each use" in refusal(pprof(name, locations=5000))
    assert "counted at each use" in refusal(pprof(name, comment=[3] * 5000))
    assert "a stack's names" in refusal(pprof(name, stacks=[[1] * 60000]))
    many = pprof(name, stacks=[[1] * depth for depth in range(1, 200)])
    assert "folded stacks are over" in refusal(many, "convert", "-o", "out.folded")


def test_a_pprof_entry_that_is_large_when_decoded():
    location = b"\x22\x80\x80\x80\x20" + b"\x22\0" * (1 << 25)
    assert "in location 2: it is over the limit" in refusal(pprof() + gzip.compress(location, 1))


def test_an_inverted_tree():
    depth = 20000
    nodes = [
        {"id": n, "parent": n - 1, "callFrame": {"functionName": f"f{n}"}, "hitCount": 1}
        for n in range(1, depth)
    ]
    del nodes[0]["parent"]
    chain = {"nodes": nodes, "samples": list(range(2, depth)), "timeDeltas": [1] * (depth - 2)}
    said = refusal(chain | {"startTime": 0}, "report", "--inverted", "--json", gigabytes=3)
    assert "limit of 30000000 nodes" in said
