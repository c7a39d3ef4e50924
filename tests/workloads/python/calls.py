"""calls.py SECONDS [PART...]: spends that much CPU time in each kind of Python call."""

import asyncio
import ctypes
import gc
import hashlib
import os
import sys
import threading
import time

SECONDS = float(sys.argv[1])


def spin(seconds=SECONDS):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        value = 1
        for i in range(2000):
            value = (value * 31 + i * i + i // 3) % 1000003 % 999983  # the hot line


class Model:
    def __init__(self):
        spin(SECONDS / 2)

    def __call__(self):
        self.forward()  # the call of forward

    def forward(self):
        spin(SECONDS / 2)  # the call of spin


def methods():
    Model()()


class Small:
    def __init__(self, seconds=0):
        if seconds:
            spin(seconds)


def hot_constructor():
    """The interpreter puts a frame of its own under an __init__ that is called often."""
    for i in range(100):
        Small(SECONDS * (i == 99))


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
def compare(left, right):
    return sorted([0], key=key)[0]


def key(item):
    spin()
    return item


def callbacks():
    size = ctypes.c_size_t
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), size(2), size(4), compare)


def leaves():
    for _ in range(4):
        yield spin(SECONDS / 4)


def branches():
    yield from leaves()


def generators():
    list(branches())


def catcher():
    try:
        yield
    except KeyError:
        yield spin()


def relay():
    yield from catcher()


def throws():
    generator = relay()
    next(generator)
    sorted([KeyError()], key=generator.throw)
    generator.close()


async def fetch():
    for _ in range(4):
        await asyncio.sleep(0)
        spin(SECONDS / 4)


async def handle():
    await fetch()


def coroutines():
    asyncio.run(handle())


def without_gil():
    end = time.thread_time() + SECONDS
    while time.thread_time() < end:
        hashlib.pbkdf2_hmac("sha256", b"a", b"b", 5000)  # the call without the GIL


def threads():
    thread = threading.Thread(target=without_gil)
    thread.start()
    spin()
    thread.join()


def second_thread():
    """Where threads have their own copies of the bytecode, this one's is not the first."""
    thread = threading.Thread(target=Model)
    thread.start()
    thread.join()


def worker():
    spin(SECONDS / 20)
    os._exit(0)


def forks():
    for _ in range(20):
        os.waitpid(os.fork() or worker(), 0)


def größe():
    函数()


def 函数():
    spin()


def descend(depth):
    return descend(depth - 1) if depth else spin()


def recursion():
    descend(150)


def tiny():
    return 1


def through_c():
    """Most of the time goes to entering and leaving the interpreter."""
    end = time.thread_time() + SECONDS
    while time.thread_time() < end:
        sum(map(call_tiny, range(1000)))


def call_tiny(_):
    return tiny()


def call_even(function):
    function()


def call_odd(function):
    function()


def reuse():
    """Each function dies before the next is made, which has its sizes but another name and line."""
    addresses = []
    for number in range(200):
        names = {"spin": spin}
        body = "\n" * (number % 2) + f"    spin({SECONDS / 200})\n"
        exec(compile(f"def made_{number:03}():\n{body}", f"file_{number:03}", "exec"), names)
        addresses.append(id(names[f"made_{number:03}"].__code__))
        (call_odd if number % 2 else call_even)(names.pop(f"made_{number:03}"))
        if number % 20 == 0:
            gc.collect()  # nothing else frees code in a free-threaded build
    is_immortal = sys.version_info[:2] == (3, 13) and "t" in sys.abiflags
    assert is_immortal or len(set(addresses)) < 150, "few addresses were reused"


PARTS = [methods, hot_constructor, callbacks, generators, coroutines, threads, second_thread, forks]
PARTS += [throws, größe, recursion, through_c, reuse]

for part in PARTS:
    if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
        part()
