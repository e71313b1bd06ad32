"""Runs many small jobs with and without a plan, at the price of one start of PyTorch.

It reads {name: [function, arguments, plan]}, and prints what each returned, and its peak of tensors' bytes.
"""

import json
import os
import random
import sys
import tempfile
import traceback
import weakref

import loops
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from whyoom.observe.probe import levers
from whyoom.observe.probe.levers.change import Change


class Meter(TorchDispatchMode):
    live = peak = 0

    def __init__(self):
        super().__init__()
        self.known = weakref.WeakSet()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        for tensor in tree_leaves(result):
            if (
                type(tensor) is torch.Tensor
                and not tensor.is_meta
                and (storage := tensor.untyped_storage()) not in self.known
            ):
                self.known.add(storage)
                self.count(storage.nbytes())
                weakref.finalize(storage, self.count, -storage.nbytes())
        return result

    def count(self, size):
        self.live += size
        self.peak = max(self.peak, self.live)


def outcome(function, arguments, plan):
    events = []
    Change._write = lambda change, event: events.append(event)
    os.environ["WHYOOM_PLAN"] = plan
    levers.install()
    torch.manual_seed(0)
    random.seed(0)
    found = {"events": events}
    try:
        with Meter() as meter:
            found["figures"] = getattr(loops, function)(**arguments)
        found["peak"] = meter.peak
    except BaseException:
        found["error"] = traceback.format_exc()
    return found


def in_a_fork(*job):
    with tempfile.TemporaryFile("w+") as file:
        if not os.fork():
            json.dump(outcome(*job), file)
            file.flush()
            os._exit(0)
        os.wait()
        file.seek(0)
        return json.load(file)


torch.set_num_threads(1)
with Meter():  # what PyTorch imports at a first use, no fork need import again
    torch.optim.SGD([torch.zeros(1)]).step()
plain, outcomes = {}, {}
for name, (function, arguments, plan) in json.load(sys.stdin).items():
    key = json.dumps([function, arguments])
    if key not in plain:
        plain[key] = in_a_fork(function, arguments, "[]")
    outcomes[name] = plain[key], in_a_fork(function, arguments, plan) if plan != "[]" else None
print(json.dumps(outcomes))
