"""A small NumPy job."""

import time

import numpy


class Network:
    def __init__(self):
        self.weights = numpy.random.rand(200, 200)

    def forward(self, batch):
        return numpy.sort(batch @ self.weights)  # the work


def train_step(network):
    return network.forward(numpy.random.rand(200, 200))


network, end = Network(), time.thread_time() + 0.6
while time.thread_time() < end:
    train_step(network)
