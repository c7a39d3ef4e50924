"""line_tables.py LIBRARY: holds our decoder to this interpreter's, on each instruction."""

import ctypes
import dis
import importlib.util
import struct
import sys
import types

MINOR = sys.version_info.minor
our_line = ctypes.CDLL(sys.argv[1]).python_code_line
our_line.restype = ctypes.c_int64


def true_lines(code):
    if MINOR > 9:
        return {at: line for start, end, line in code.co_lines() for at in range(start, end, 2)}
    starts, lines, line = dict(dis.findlinestarts(code)), {}, None
    for at in range(0, len(code.co_code), 2):
        line = lines[at] = starts.get(at, line)
    return lines


def check(code):
    table = code.co_lnotab if MINOR == 9 else code.co_linetable
    described = (
        struct.pack("<iHHHBBB3x", code.co_firstlineno, 0, 0, len(table), 1, 1, MINOR) + table
    )
    lines = true_lines(code)
    for at, line in lines.items():
        found = our_line(described, at // 2 if MINOR == 10 else at)
        assert found == (line or 0), (code, at, line, found)
    return len(lines) + sum(check(c) for c in code.co_consts if isinstance(c, types.CodeType))


total = check(compile("x = (1,\n" + "\n" * 5000 + "print(\n" + "a," * 400 + "))", "far", "exec"))
for name in ("argparse", "asyncio.base_events"):
    with open(importlib.util.find_spec(name).origin) as source:
        total += check(compile(source.read(), name, "exec"))
print(total)
