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


def _start_plan_and_trace() -> None:
    """These were asked for, so a job that cannot have them does not start."""
    if "WHYOOM_RECORDING" not in os.environ or "_whyoom" not in sys.modules:
        return
    try:
        if "WHYOOM_TRACE" in os.environ:
            __import__("_whyoom.observe.probe.trace").observe.probe.trace.install()
        if "WHYOOM_PLAN" in os.environ:
            __import__("_whyoom.observe.probe.levers").observe.probe.levers.install()
    except Exception as error:
        sys.stderr.write(f"whyoom: the plan could not be applied: {error!r}\n")
        os._exit(125)


_start_probe(gc.get_count()[0])
_start_plan_and_trace()

# Hand over to the user's own. If there is none, `site` expects just this ImportError.
_own = sys.modules.pop("sitecustomize")
__import__("sitecustomize")
