"""What a plan's levers and the trace of `whyoom fit` both need of the job, so that they judge it alike.

Unlike the rest of the probe, they run as part of the job, and may call its code. All but `imports` and `options`
are loaded only after PyTorch.
"""
