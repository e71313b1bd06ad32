"""A memory doctor for deep-learning training.

The public surface is the command line, its JSON report and the recording. No module is public.
"""

__version__ = "0.1.0"
