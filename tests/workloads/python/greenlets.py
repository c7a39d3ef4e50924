"""Greenlets take turns on one C stack, where each overwrites the frames of the others' parents."""

import ctypes
import time

import greenlet


def spin():
    end = time.thread_time() + 0.01
    while time.thread_time() < end:
        for _ in range(10000):
            pass


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
def compare(left, right):
    spin()
    return 0


def sorter():
    size = ctypes.c_size_t
    while True:
        ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), size(2), size(4), compare)
        main.switch()


def spinner():
    while True:
        spin()
        main.switch()


def start(function, depth):
    """Under so many native frames, which are gone when the greenlet runs again."""
    if depth:
        return next(map(start, [function], [depth - 1]))
    started = greenlet.greenlet(function)
    started.switch()
    return started


main = greenlet.getcurrent()
greenlets = [start(sorter, 0), start(spinner, 5)]
for _ in range(15):
    for each in greenlets:
        each.switch()
    spin()
