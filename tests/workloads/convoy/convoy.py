"""Threads take turns at a lock, which each holds while it sleeps."""

import threading
import time

ledger = threading.Lock()


def update() -> None:
    for _ in range(8):
        with ledger:  # the lock
            time.sleep(0.02)
        time.sleep(0.001)


workers = [threading.Thread(target=update, name=f"clerk-{number}") for number in range(4)]
for worker in workers:
    worker.start()
for worker in workers:
    worker.join()
