"""From a recording to a run: bytes per owner and per holder, at the peak and at the failure."""
