"""Hot loops, which the JIT compiles, on both sides of a call from C."""

import sys
import time


def step(value):
    return value * 3 % 1000003


def inner(count):
    total = 0
    for i in range(count):  # the start of the loop
        total += step(i)
        total += len(str(total))  # the call of str
    return total


def key(item):
    return inner(3000)  # the call of inner


def outer():
    while time.process_time() < float(sys.argv[1]):
        for _ in range(5000):
            pass
        sorted(range(20), key=key)  # the call of sorted


outer()
