"""Memory that the standard library's objects, or autograd's, keep for the job. The first argument names one."""

import functools
import queue
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import torch
from parts import ByHand, update
from torch import nn

BATCHES = 24


def outputs():
    model = nn.Conv2d(2, 16, 1).requires_grad_(False)
    for _ in range(BATCHES):
        yield model(torch.ones(2, 2, 256, 256))


class Exponential(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        result, inverse = x.exp(), (-x).exp()
        ctx.results = result, inverse  # context
        return result, inverse

    @staticmethod
    def backward(ctx, first, second):
        return first * ctx.results[0] - second * ctx.results[1]


def context():
    model = nn.Linear(8, 1024)
    optimizer = ByHand(model)
    for _ in range(BATCHES):
        update(optimizer, sum(Exponential.apply(model(torch.ones(1024, 8)))).mean())


class Sine(torch.autograd.Function):
    """With one output, the collector can see the cycle."""

    @staticmethod
    def forward(ctx, x):
        ctx.sine = result = x.sin()  # context_cycle
        return result

    @staticmethod
    def backward(ctx, gradient):
        return gradient * (1 - ctx.sine.square()).sqrt()


def context_cycle():
    model = nn.Linear(8, 1024)
    optimizer = ByHand(model)
    for _ in range(BATCHES):
        update(optimizer, Sine.apply(model(torch.ones(2048, 8))).mean())


class Experiment:
    def __init__(self):
        self.model, self.is_over = nn.Linear(2048, 2048), threading.Event()
        threading.Thread(target=self.monitor, daemon=True).start()  # thread

    def monitor(self):
        self.is_over.wait()


def thread():
    for _ in range(10):
        experiment = Experiment()
        update(ByHand(experiment.model), experiment.model(torch.ones(4, 2048)).mean())


def futures():
    pending = []
    with ThreadPoolExecutor(1) as pool:
        for maps in outputs():
            pending.append(pool.submit(torch.sigmoid, maps))  # futures
            pending[-1].result()


def executor():
    disk_is_free = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        for maps in outputs():
            pool.submit(lambda maps: disk_is_free.wait(), maps)  # executor
        disk_is_free.set()


def queued():
    to_write = queue.Queue()
    for maps in outputs():
        to_write.put(maps)  # queued


def simply_queued():
    to_write = queue.SimpleQueue()
    for maps in outputs():
        to_write.put(maps)  # simply_queued


state = threading.local()


def thread_local():
    state.results = []
    for maps in outputs():
        state.results.append(maps)  # thread_local


def record(maps, into):
    into.append(maps)  # partial


def partial():
    log = functools.partial(record, into=[])
    for maps in outputs():
        log(maps)


class Recorder:
    seen = []  # noqa: RUF012

    def add(self, maps):
        self.seen.append(maps)  # class_attribute


def class_attribute():
    for maps in outputs():
        Recorder().add(maps)


def running_means():
    earlier = []
    for maps in outputs():
        earlier.append(maps)  # generator
        yield sum(each[0, 0, 0, 0] for each in earlier) / len(earlier)


def generator():
    means = running_means()
    for _ in means:
        pass


def collecting():
    received = []
    while True:
        received.append((yield))  # coroutine


def coroutine():
    sink = collecting()
    next(sink)
    for maps in outputs():
        sink.send(maps)


globals()[sys.argv[1]]()
