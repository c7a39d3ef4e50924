"""One thread naps again and again, and three hang from the start."""

import ctypes
import threading
import time


def nap():
    while True:
        time.sleep(0.01)  # the nap


def hang(event):
    event.wait()  # the wait


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
def compare(left, right):
    print("ready", flush=True)
    time.sleep(1000)  # the long sleep


def main():
    threading.Thread(target=nap).start()
    for _ in range(2):
        threading.Thread(target=hang, args=[threading.Event()]).start()
    time.sleep(0.05)
    size = ctypes.c_size_t
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), size(2), size(4), compare)


main()
