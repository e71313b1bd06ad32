"""Runs another job under a cap on the allocator."""

import runpy
import sys

import torch

torch.cuda.set_per_process_memory_fraction(0.25)  # change this
runpy.run_path(sys.argv[1])
