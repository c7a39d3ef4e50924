"""Pieces of perf.data, for the tests that write one."""

import struct

KERNEL_CONTEXT, USER_CONTEXT = 2**64 - 128, 2**64 - 512
ZSTD_HEAD = b"\x28\xb5\x2f\xfd\0\x38"


def padded(text):
    return text.encode() + bytes(8 - len(text) % 8)


def record(kind, misc, body):
    return struct.pack("<IHH", kind, misc, len(body) + 8) + body


def zstd_block(kind, size, is_last=False):
    """Its header. Kind 0 has bytes as they are, and 1 a run of one byte."""
    return (size << 3 | kind << 1 | is_last).to_bytes(3, "little")


def zstd_frame(start, run_of=b"", blocks=0):
    """It holds `start` as it is, and then blocks of 128 KiB of one byte."""
    runs = (zstd_block(1, 1 << 17) + run_of) * blocks
    return ZSTD_HEAD + zstd_block(0, len(start)) + start + runs + zstd_block(0, 0, True)
