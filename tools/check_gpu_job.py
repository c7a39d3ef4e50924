"""The PyTorch job of tools/check-gpu. A line of input is a step as JSON, and so is its answer."""

from __future__ import annotations

import ctypes
import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

try:
    import torch
except ImportError:
    torch = None

kept: dict[str, Any] = {}


def start() -> str:
    """Returns why it cannot run. It takes the last GPU, whose ordinal is easier to get wrong."""
    if torch is None:
        return f"{sys.executable} has no PyTorch"
    if not torch.cuda.is_available() or not torch.version.cuda:
        return f"PyTorch {torch.__version__} finds no NVIDIA GPU"
    torch.cuda.set_device(torch.cuda.device_count() - 1)
    torch.cuda.synchronize()
    return ""


def describe() -> str:
    versions = f"PyTorch {torch.__version__}, CUDA {torch.version.cuda}, Linux {os.uname().release}"
    return f"{torch.cuda.get_device_name()}, {versions}"


def bus() -> str:
    driver = ctypes.CDLL("libcuda.so.1")
    device, text = ctypes.c_int(), ctypes.create_string_buffer(32)
    driver.cuDeviceGet(ctypes.byref(device), torch.cuda.current_device())
    driver.cuDeviceGetPCIBusId(text, len(text), device)
    return text.value.decode() or "an unknown address"


def three_times(matrix: Any) -> None:
    for _ in range(3):
        matrix.mm(matrix)


def once(matrix: Any) -> None:
    matrix.mm(matrix)


def train(rounds: int) -> None:
    """The copies are of pinned memory, whose times differ little from run to run."""
    matrix = torch.zeros(4096, 4096, device="cuda")
    batch = torch.zeros(256, 256, pin_memory=True)
    for _ in range(rounds):
        on_device = batch.cuda(non_blocking=True)
        three_times(matrix)
        once(matrix)
        batch.copy_(on_device)
    torch.cuda.synchronize()


def profile(rounds: int) -> dict[str, int]:
    with torch.profiler.profile() as profiler:
        train(rounds)
    path = Path(f"torch-{os.getpid()}.json")
    profiler.export_chrome_trace(str(path))
    events = json.loads(path.read_text())["traceEvents"]
    kinds = ("kernel", "gpu_memcpy", "gpu_memset")
    lengths = [event["dur"] for event in events if event.get("cat") in kinds]
    return {"count": len(lengths), "time_ns": round(1000 * sum(lengths))}


def add(count: int) -> None:
    for _ in range(count):
        kept["counter"].add_(1)


def capture(kernels: int) -> None:
    kept.update(counter=torch.zeros(1, device="cuda"), graph=torch.cuda.CUDAGraph())
    add(1)
    torch.cuda.synchronize()
    with torch.cuda.graph(kept["graph"]):
        add(kernels)


def replay(count: int) -> None:
    """It waits now and then, as a real job does."""
    for done in range(1, count + 1):
        kept["graph"].replay()
        if done % 20 == 0 or done == count:
            torch.cuda.synchronize()


def speed(seconds: float) -> dict[str, float]:
    """Other work can only slow a piece, so the fastest tenth counts."""

    def measure(piece: Callable[[], None]) -> float:
        lengths: list[float] = []
        end = time.perf_counter() + seconds
        while (began := time.perf_counter()) < end or not lengths:
            piece()
            torch.cuda.synchronize()
            lengths.append(time.perf_counter() - began)
        return sorted(lengths)[len(lengths) // 10]

    return {"tiny kernels": measure(lambda: add(1000)), "graphs": measure(lambda: replay(5))}


def memory() -> int:
    free, total = torch.cuda.mem_get_info()
    return total - free


def load(count: int) -> int:
    loader = torch.utils.data.DataLoader(
        range(count), num_workers=2, multiprocessing_context="fork"
    )
    batches = [batch.cuda() for batch in loader]
    torch.cuda.synchronize()
    return len(batches)


def dump_buffers(path: str) -> int:
    """Writes the buffers that PyTorch's own libcupti fills, one after the other."""
    maps = Path("/proc/self/maps").read_text().splitlines()
    found = [line.split(None, 5)[5] for line in maps if "/libcupti" in line]
    if not found:
        return 0
    cupti, lent, filled = ctypes.CDLL(found[0]), [], bytearray()
    pointer, size = ctypes.c_void_p, ctypes.c_size_t

    @ctypes.CFUNCTYPE(None, *[ctypes.POINTER(size)] * 3)
    def request(buffer: Any, length: Any, max_records: Any) -> None:
        lent.append((ctypes.c_uint64 * 2**17)())
        buffer[0], length[0], max_records[0] = ctypes.addressof(lent[-1]), 2**20, 0

    @ctypes.CFUNCTYPE(None, pointer, ctypes.c_uint32, pointer, size, size)
    def complete(context: int, stream: int, buffer: int, length: int, used: int) -> None:
        filled.extend(ctypes.string_at(buffer, used))

    kept["cupti"] = request, complete, lent
    cupti.cuptiActivityRegisterCallbacks(request, complete)
    kinds = (8, 10, 1, 2, 22)
    for kind in kinds:
        cupti.cuptiActivityEnable(kind)
    train(2)
    capture(5)
    replay(2)
    for kind in kinds:
        cupti.cuptiActivityDisable(kind)
    cupti.cuptiActivityFlushAll(1)
    return Path(path).write_bytes(filled)


def main() -> None:
    steps: list[Callable[..., Any]] = [
        start,
        describe,
        bus,
        train,
        profile,
        capture,
        replay,
        speed,
        memory,
        load,
        dump_buffers,
    ]
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what a library prints goes to the log
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        answer = next(step for step in steps if step.__name__ == name)(*arguments)
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main()
