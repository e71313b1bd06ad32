"""The native part: the tap, preloaded into the job, and the guest, the probe's extension module."""
