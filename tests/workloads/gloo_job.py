"""A data-parallel job for torchrun: gloo_job.py SLOW_RANK work|sleep."""

import sys
import threading
import time

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, TensorDataset

STEPS = 40
DELAY = 0.04


def augment(how: str) -> None:
    if how == "sleep":
        time.sleep(DELAY)
        return
    end = time.thread_time() + DELAY
    while time.thread_time() < end:
        sum(range(10000))


def train(slow_rank: int, how: str) -> None:
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64))
    data = TensorDataset(torch.rand(8 * STEPS, 64))
    for (batch,) in DataLoader(data, batch_size=8, num_workers=1):
        if dist.get_rank() == slow_rank:
            augment(how)
        model(batch).sum().backward()


threading.Thread(target=threading.Event().wait, daemon=True).start()
dist.init_process_group("gloo")
train(int(sys.argv[1]), sys.argv[2])
dist.destroy_process_group()
