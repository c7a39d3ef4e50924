"""Makes traces as Kineto writes them, and lists what a profile has of a GPU."""

from formats import EPOCH_NS, name_event, pprof_bytes, slice_event

US = 1000
GPU_TYPES = [("gpu_operations", "count")] + [
    (name, "nanoseconds") for name in ("gpu", "gpu_queued", "gpu_idle")
]


def on_host(name, ts, dur, cat="cpu_op", pid=50, tid=51, **args):
    return slice_event(name, ts, dur, pid, tid, cat=cat, args=args)


def launch(ts, correlation, name="cudaLaunchKernel", cat="cuda_runtime", **ids):
    return on_host(name, ts, 2, cat, correlation=correlation, **ids)


def kernel(name, ts, dur, correlation, device=2, stream=7, cat="kernel", **args):
    args |= {"device": device, "stream": stream, "correlation": correlation}
    return slice_event(name, ts, dur, device, stream, cat=cat, args=args)


def labels_event(pid, labels):
    return {"ph": "M", "name": "process_labels", "pid": pid, "args": {"labels": labels}}


def step(pid=50, device=2):
    """The host keeps the GPU waiting from 150 to 410 us. The gap from 460 to 470 is not its own."""
    ids, group = {"pid": pid}, {"Process Group Name": "dp"}
    return [
        on_host("aten::mm", 105, 15, **ids),
        on_host("aten::add", 400, 20, **ids),
        on_host("train.py(7): step", 100, 400, "python_function", **ids),
        on_host("data/io.py(30): load", 200, 150, "python_function", **ids),
        launch(110, 11, **ids),
        launch(405, 12, "cuLaunchKernel", "cuda_driver", **ids),
        launch(430, 13, "cudaGraphLaunch", **ids),
        kernel("early", 90, 10, 3, device),
        kernel("gemm", 100, 50, 11, device),
        kernel("add", 410, 40, 12, device),
        kernel("ncclAllReduce", 440, 20, 13, device, 9, **group),
        kernel("Memcpy DtoH", 470, 5, 13, device, cat="gpu_memcpy"),
        kernel("forward", 100, 380, 0, device, cat="gpu_user_annotation"),
        kernel("Stream Sync", 300, 100, 11, device, cat="cuda_sync"),
        {"ph": "s", "id": 11, "cat": "ac2g", "name": "ac2g", "pid": pid, "tid": 51, "ts": 110},
        {"ph": "f", "id": 11, "cat": "ac2g", "name": "ac2g", "pid": device, "tid": 7, "ts": 100},
        *(name_event("process", "python", pid=number) for number in (pid, device)),
        labels_event(pid, "CPU"),
        labels_event(device, f"GPU {device}"),
        name_event("thread", "main", pid=pid, tid=51),
    ]


def kineto(events, rank=None, **more):
    top = {"traceEvents": events, "baseTimeNanoseconds": EPOCH_NS, **more}
    top["deviceProperties"] = [{"id": n, "name": f"Model {n}"} for n in range(4)]
    return top if rank is None else top | {"distributedInfo": {"rank": rank}}


def live_profile():
    """As `record --gpu` makes it: CPU samples, operations on two streams, and idle time."""
    who = {"pid": 10, "tid": 11, "comm": "app", "thread": "worker", "rank": "3"}

    def sample(names, values, us, **labels):
        return names, values, who | {"device": "nvidia-0", "timestamp": EPOCH_NS + us * US} | labels

    samples = [
        sample(["main", "load"], [1, 1000 * US, 0, 0, 0, 0], 1, device="cpu"),
        sample(["main", "step", "gemm"], [0, 0, 1, 50 * US, 20 * US, 0], 30, stream=7),
        sample(["[no launch stack]", "fill"], [0, 0, 1, 5 * US, 0, 0], 40, stream=0),
        sample(["main", "load"], [0, 0, 0, 0, 0, 120 * US], 80),
        sample(["main", "add"], [0, 0, 1, US, US, 0], 200, stream=7, launch_stack="estimated"),
    ]
    return pprof_bytes(
        samples,
        [("samples", "count"), ("cpu", "nanoseconds"), *GPU_TYPES],
        ["Device 2 of 2: nvidia-0 (Test GPU, 0000:01:00.0): 0 samples, 0.000 s"],
        time_nanos=EPOCH_NS,
        duration_nanos=1001 * US,
    )


def of_gpu(profile):
    """Every operation and piece of idle time: its frames, values and labels."""
    found = [
        (
            [(x.name, x.file, x.file and x.line) for at in s.locations for x in at.lines],
            [s.values[name] for name, _ in GPU_TYPES],
            sorted(s.labels.items()),
        )
        for s in profile.samples
    ]
    return sorted((entry for entry in found if any(entry[1])), key=repr)
