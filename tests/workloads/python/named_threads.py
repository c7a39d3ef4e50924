"""Each thread spins in a function that tells what its name should be."""

import concurrent.futures
import os
import threading
import time


def spin():
    until = time.thread_time() + 0.05
    while time.thread_time() < until:
        pass
    # Its name is read a moment after its first sample.
    time.sleep(0.3)


def in_named():
    spin()


def in_pool():
    spin()


def in_fork():
    spin()


def in_main():
    spin()


class Worker(threading.Thread):
    def run(self):
        # This moves its attributes into a real dict.
        vars(self)["extra"] = 1
        in_subclass()


def in_subclass():
    spin()


if not os.fork():
    in_fork()
    os._exit(0)
threading.Thread(target=in_named, name="a long name, with é and 名").start()
Worker(name="w").start()
with concurrent.futures.ThreadPoolExecutor(1, "pool") as pool:
    pool.submit(in_pool)
    in_main()
os.wait()
