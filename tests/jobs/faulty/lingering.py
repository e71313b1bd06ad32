"""Runs another job and stays, so that two copies of it are surely alive together."""

import runpy
import sys
import time

kept = runpy.run_path(sys.argv[1])
time.sleep(3)
