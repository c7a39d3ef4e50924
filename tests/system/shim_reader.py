"""A second reader of src/shim/channel.h, for tests of what the shim does without ctprof."""

import ctypes as c
import mmap
import os
import platform
import queue
import socket
import subprocess
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from support import CTPROF, running, wait_until

SHIM = Path(CTPROF).parent / "libctprof-gpu.so"
LOADED = {"OPENCL_LAYERS": str(SHIM), "CUDA_INJECTION64_PATH": str(SHIM)}
CUDA, OPENCL = range(2)
UNUSED, ASLEEP, AWAKE, TAKEN, TAKEN_OVER, NO_LIBRARY, CALL_FAILED = range(7)
ALWAYS_MARK = 1 << 16
LONG_LEASE_MS = 60000
SYS_FUTEX, FUTEX_WAKE = {"x86_64": 202, "aarch64": 98}[platform.machine()], 1


def fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class Device(c.Structure):
    _fields_ = [("bus", c.c_char * 32), ("uuid", c.c_char * 48), ("model", c.c_char * 96)]
    _fields_ += fields(c.c_uint32, "api ordinal")


class Record(c.Structure):
    _fields_ = [
        *fields(c.c_uint64, "sequence start_ns end_ns launch_ns launch_id"),
        *[("tid", c.c_uint32), ("class_", c.c_uint16), *fields(c.c_uint8, "is_marked device")],
        *[*fields(c.c_uint32, "name stream"), ("unused", c.c_uint64)],
    ]


class Header(c.Structure):
    _fields_ = [
        ("magic", c.c_uint64),
        *fields(c.c_uint32, "version lease_ms flushes_asked flushes_done naps device_count"),
        ("apis", c.c_int32 * 2 * 2),
        *fields(c.c_uint64, "dropped untimed unmatched launches"),
        *[("clock_offset_ns", c.c_int64), ("padding", c.c_char * 40)],
        *[("head", c.c_uint64), ("more_padding", c.c_char * 56)],
        *[("chances", c.c_uint32 * 4096), ("devices", Device * 256)],
    ]


class Channel:
    RECORDS_AT = -(-c.sizeof(Header) // 4096) * 4096
    NAMES_AT = RECORDS_AT + (c.sizeof(Record) << 17)

    def __init__(self, fd: int) -> None:
        self.memory = mmap.mmap(fd, 0)
        os.close(fd)
        self.header = Header.from_buffer(self.memory)
        assert len(self.memory) == self.NAMES_AT + (16 << 20)

    @staticmethod
    def links(pid: int) -> list[Path]:
        def is_channel(link: Path) -> bool:
            try:
                return os.readlink(link).startswith("/memfd:ctprof-gpu")
            except FileNotFoundError:
                return False

        return list(filter(is_channel, Path(f"/proc/{pid}/fd").iterdir()))

    @classmethod
    def of(cls, pid: int) -> "Channel":
        (link,) = cls.links(pid)
        return cls(os.open(link, os.O_RDWR))

    def wake(self) -> None:
        word = c.c_void_p(c.addressof(self.header) + Header.lease_ms.offset)
        c.CDLL(None).syscall(SYS_FUTEX, word, FUTEX_WAKE, 1)

    def flush(self) -> None:
        self.header.flushes_asked += 1
        asked = self.header.flushes_asked
        wait_until(lambda: self.wake() or self.header.flushes_done == asked, "the flush")

    def lease(self, milliseconds: int = LONG_LEASE_MS) -> None:
        self.header.lease_ms = milliseconds
        self.wake()
        wait_until(lambda: self.header.lease_ms == 0, "the shim to take the lease")
        self.flush()

    def end_lease(self) -> None:
        naps = self.header.naps
        self.lease(1)
        wait_until(lambda: self.header.naps > naps, "the lease to end")

    def state(self, api: int) -> tuple[int, ...]:
        return tuple(self.header.apis[api])

    def losses(self) -> tuple[int, int, int]:
        return self.header.dropped, self.header.untimed, self.header.unmatched

    def records(self) -> list[Record]:
        """All of them, so the ring must not have wrapped."""
        records = (Record * self.header.head).from_buffer_copy(self.memory, self.RECORDS_AT)
        assert [record.sequence for record in records] == list(range(1, len(records) + 1))
        return list(records)

    def name(self, record: Record) -> str:
        start = self.NAMES_AT + record.name
        return self.memory[start : self.memory.find(b"\0", start)].decode()

    def names(self) -> list[str]:
        return list(map(self.name, self.records()))


class Job:
    """A workload that does a step for each line that it reads, and answers with a line."""

    def __init__(self, process: subprocess.Popen, listener: socket.socket) -> None:
        self.process, self.pid = process, process.pid
        self.channels: queue.Queue[Channel] = queue.Queue()
        threading.Thread(target=self.listen, args=[listener], daemon=True).start()

    def listen(self, listener: socket.socket) -> None:
        """The first lease would be too short for a slow machine."""
        with suppress(OSError):
            while True:
                with listener.accept()[0] as connection:
                    channel = Channel(socket.recv_fds(connection, 4, 1)[1][0])
                channel.header.lease_ms = LONG_LEASE_MS
                channel.wake()
                self.channels.put(channel)

    def do(self, step: str) -> str:
        print(step, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer, f"it ended with {self.process.wait()}"
        return answer.strip()

    def announced(self) -> Channel:
        return self.channels.get(timeout=30)

    def end(self) -> str:
        """It must end well, and nothing may be printed in it."""
        output, errors = self.process.communicate(timeout=60)
        assert (self.process.returncode, errors) == (0, "")
        return output


@contextmanager
def job(*command: object, recorded: bool = True, **variables: object) -> Iterator[Job]:
    environment = os.environ | LOADED | {name: str(value) for name, value in variables.items()}
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        name = f"ctprof-test-{uuid.uuid4()}"
        listener.bind(f"\0{name}")
        listener.listen()
        if recorded:
            environment["CTPROF_GPU_RECORDER"] = name
        pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
        with running(*command, env=environment, **pipes) as process:
            try:
                yield Job(process, listener)
            finally:
                listener.shutdown(socket.SHUT_RDWR)
