"""A greenlet's Python frames start anew, while the C stack keeps those of its parent."""

import ctypes
import time

import greenlet


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
def compare(left, right):
    end = time.thread_time() + 0.3
    while time.thread_time() < end:
        for _ in range(10000):
            pass
    return 0


def task():
    size = ctypes.c_size_t
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), size(2), size(4), compare)


greenlet.greenlet(task).switch()
