"""An IPython shell in which a cell's result, or with `error` its traceback, outlives its variable."""

import sys

from IPython.core.interactiveshell import InteractiveShell

SHOWS = ["big = np.ones(40 << 20); big", "del big"]
FAILS = ["def train():\n    activations = np.ones(40 << 20)\n    raise ValueError", "train()"]
KEEPS = ["big = np.ones(40 << 20); big"]

shell = InteractiveShell.instance()
cells = {"result": SHOWS, "error": FAILS, "variable": KEEPS}[sys.argv[1]]
for cell in ("import numpy as np", *cells, "more = [np.ones(4 << 20) for _ in range(8)]"):
    shell.run_cell(cell, store_history=True)
