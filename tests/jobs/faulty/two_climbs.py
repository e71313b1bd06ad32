"""The second climb ends a little higher than the first, and too soon after it for a look."""

import time

import numpy as np


def first():
    rows = []
    for _ in range(30):
        rows.append(np.ones((1024, 1024))[0])


def second():
    rows = []
    for _ in range(30):
        rows.append(np.ones((1024, 1024))[0])
    rows.append(b"x" * (4 << 20))
    time.sleep(0.4)


first()
second()
