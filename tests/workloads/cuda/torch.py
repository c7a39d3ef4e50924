"""As much of PyTorch as tools/check-gpu uses, over the imitation of CUDA."""

import ctypes as c
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace as Namespace

driver, cupti = c.CDLL("libcuda.so.1"), c.CDLL("libcupti.so.13")


class Kernel(c.Structure):
    _fields_ = [("name", c.c_char_p), ("duration_ns", c.c_int64)]


stream = (c.c_uint32 * 6)(1, 7)  # on the second device
FILL, ADD, GEMM = Kernel(b"fill", 9000), Kernel(b"add", 1000), Kernel(b"gemm", 300_000)
lengths_ns: list[int] = []


def launch(kernel: Kernel) -> None:
    driver.cuLaunchKernel(c.byref(kernel), stream)
    lengths_ns.append(kernel.duration_ns)


class Tensor:
    def mm(self, other: "Tensor") -> None:
        launch(GEMM)

    def add_(self, number: int) -> None:
        launch(ADD)

    def cuda(self, non_blocking: bool = False) -> "Tensor":
        driver.cuMemcpyHtoDAsync_v2(c.c_int64(5000), stream)
        lengths_ns.append(5000)
        return self

    def copy_(self, other: "Tensor") -> None:
        driver.cuMemcpyDtoH_v2(c.c_int64(5000), stream)
        lengths_ns.append(5000)


def zeros(*shape: int, device: str = "cpu", pin_memory: bool = False) -> Tensor:
    if device == "cuda":
        launch(FILL)
    return Tensor()


class Graph:
    def __init__(self) -> None:
        self.nodes = (c.c_uint64 * 5000)()

    def replay(self) -> None:
        driver.cuGraphLaunch(self.nodes, stream)


@contextmanager
def capturing(graph: Graph) -> Iterator[None]:
    driver.cuStreamBeginCapture_v2(stream, graph.nodes)
    yield
    driver.cuStreamEndCapture(stream)


@contextmanager
def profiling() -> Iterator[Namespace]:
    """As Kineto does, it gets nothing if CUPTI is taken, and else keeps it for good."""
    is_taken = cupti.cuptiSubscribe(c.byref(c.c_void_p()), driver.cuMemAlloc_v2, None)
    lengths_ns.clear()

    def export(path: str) -> None:
        events = [{"cat": "kernel", "dur": ns / 1000} for ns in lengths_ns if not is_taken]
        Path(path).write_text(json.dumps({"traceEvents": events}))

    yield Namespace(export_chrome_trace=export)


def loader(items: range, num_workers: int, multiprocessing_context: str) -> list[Tensor]:
    for _ in range(num_workers):
        os.waitpid(os.fork() or c.CDLL(None).exit(0), 0)
    return [Tensor() for _ in items]


__version__ = "imitated"
version = Namespace(cuda="13.0")
profiler = Namespace(profile=profiling)
utils = Namespace(data=Namespace(DataLoader=loader))
cuda = Namespace(
    is_available=lambda: driver.cuInit(0) == 0,
    device_count=lambda: 2,
    set_device=lambda ordinal: None,
    current_device=lambda: 1,
    get_device_name=lambda: "Imitation 1",
    synchronize=driver.cuCtxSynchronize,
    mem_get_info=lambda: (1, 2),
    CUDAGraph=Graph,
    graph=capturing,
)
