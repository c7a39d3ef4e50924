"""launches.py SECONDS: runs a kernel through pyopencl between naps, and prints how often."""

import sys
import time

import pyopencl

SOURCE = """kernel void churn(global uint *cells, uint rounds) {
    for (uint i = 0; i < rounds; i++) cells[0] = cells[0] * cells[0] + i; }"""

context = pyopencl.Context(pyopencl.get_platforms()[0].get_devices()[:1])
queue = pyopencl.CommandQueue(context)
kernel = pyopencl.Program(context, SOURCE).build().churn
cells = pyopencl.Buffer(context, pyopencl.mem_flags.READ_WRITE, 4)


def forward():
    kernel(queue, (1,), None, cells, (3_000_000).to_bytes(4, "little"))  # the launch of forward


def load_batch():
    time.sleep(0.01)


steps, until = 0, time.monotonic() + float(sys.argv[1])
while time.monotonic() < until:
    load_batch()
    forward()
    queue.finish()
    steps += 1
print(steps)
