"""Starts 11 ranks, of which one is stuck apart from the rest. Prints a line once all are."""

import os
import select
import subprocess
import sys
import threading
import time


def load():
    threading.Event().wait()  # the loader


def work(rank):
    threading.Thread(target=load, name="loader \x1b[2J").start()
    print(flush=True)
    if rank == 7:
        time.sleep(600)  # the late one
    select.select([], [], [])  # the others


def launch():
    command = [sys.executable, __file__, "work"]
    ranks = [
        subprocess.Popen(command, env=os.environ | {"RANK": str(rank)}, stdout=subprocess.PIPE)
        for rank in range(11)
    ]
    for rank in ranks:
        rank.stdout.readline()
    time.sleep(0.2)
    print(flush=True)
    ranks[0].wait()


if sys.argv[1:]:
    work(int(os.environ["RANK"]))
else:
    launch()
