"""The probe's way in: this folder is first on the job's PYTHONPATH."""

import gc
import os
import sys


def _start_probe(count: int) -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    sys.path_importer_cache.pop(here, None)
    if "_whyoom" in sys.modules or "WHYOOM_RECORDING" not in os.environ or sys.version_info < (3, 8):
        return
    package = sys.modules["_whyoom"] = type(sys)("_whyoom")
    package.__path__ = [os.path.normpath(os.path.join(here, "..", "..", ".."))]
    gc.disable()
    try:
        if "WHYOOM_TRIAL" in os.environ:
            __import__("_whyoom.observe.probe.guards").observe.probe.guards.install()
        __import__("_whyoom.observe.probe.start").observe.probe.start.start(count)
    except Exception:  # a fault in whyoom stops the recording, never the job
        pass
    finally:
        gc.enable()


_start_probe(gc.get_count()[0])

# Hand over to the user's own. If there is none, `site` expects just this ImportError.
_own = sys.modules.pop("sitecustomize")
__import__("sitecustomize")
