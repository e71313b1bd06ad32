"""Only in a trial: keeps the job from changing anything on a server, and from downloading weights for nothing.

`only_reading` is what makes that so. The others let a job that uploads or logs go on as if it had, since an error
there would keep it from its peak. None depends on the probe, which may stand aside or stop.
"""

from __future__ import annotations

import os
import sys

from . import hub, inductor, kernels, left_out, only_reading, shorter, trackers, weights, whereabouts
from .imports import AfterImport


def install() -> None:
    changes = {**hub.CHANGES, **trackers.CHANGES}
    if "WHYOOM_ONLINE" in os.environ:  # otherwise the sandbox lets nothing out
        changes.update(only_reading.CHANGES)
    if weights.FOLDER in os.environ:
        changes.update({**weights.CHANGES, **kernels.CHANGES, **inductor.CHANGES, **left_out.take_a_place()})
        whereabouts.answer_when_asked()
    if shorter.VARIABLE in os.environ:
        changes.update(shorter.CHANGES)
    for name in changes.keys() & sys.modules.keys():  # a .pth file may have imported it
        changes[name](sys.modules[name])
    sys.meta_path.insert(0, AfterImport(changes))
