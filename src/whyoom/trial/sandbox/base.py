"""What every sandbox has in common. By itself it confines nothing."""

import contextlib
import os
import signal
import tempfile
from collections.abc import Iterator
from pathlib import Path

from whyoom import native
from whyoom.base.errors import WhyoomError
from whyoom.observe.supervisor import shared
from whyoom.trial import scratch
from whyoom.trial.sandbox import inheritance, kernel
from whyoom.trial.sandbox.gatekeeper import Gatekeeper

SHM = Path(shared.SHM)
# What a job may open in /dev. The second group is for a trial on the machine's real cards.
DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "fuse")
ACCELERATORS = ("nvidia*", "gdrdrv", "dxg", "kfd", "dri", "accel*", "neuron*")

_RETRY = Path(native.FOLDER, "libwhyoom_retry.so")

# Trackers work offline or not at all, so that a job which logs to one goes on without the network.
_TRACKERS_OFF = {
    "WANDB_MODE": "disabled",
    "COMET_START_ONLINE": "0",
    "COMET_AUTO_LOG_DISABLE": "1",
    "COMET_MODE": "DISABLED",
    "NEPTUNE_MODE": "debug",
    "CLEARML_OFFLINE_MODE": "1",
    "SWANLAB_MODE": "disabled",
    "MLFLOW_ALLOW_FILE_STORE": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
_OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1"}
_WITHOUT_DOWNLOADS = {"USE_HUB_KERNELS": "NO"}  # else Transformers fails to fetch them once it sees a GPU


class Sandbox:
    copied_to: Path | None = None  # the root of a copy of the user's folders
    has_real_gpus = False
    gatekeeper: Gatekeeper | None = None  # once it is prepared, if it confines anything

    def __init__(self, command: list[str], writable: list[Path], online: bool, scratch: Path) -> None:
        """`writable` are the folders in which the job's writes are real."""
        self.command, self.online, self.scratch = command, online, scratch
        self.writable = [path.resolve() for path in (*writable, *(_download_caches() if online else ()))]
        self.folder = Path.cwd()

    def environment(self, variables: dict[str, str]) -> dict[str, str]:
        store = (self.scratch / "mlruns").as_uri()
        variables = {**variables, **_TRACKERS_OFF, "MLFLOW_TRACKING_URI": store, "MLFLOW_REGISTRY_URI": store}
        variables[scratch.VARIABLE] = str(self.scratch)
        link = self.scratch / _RETRY.name  # whyoom's own path may have a space, at which LD_PRELOAD splits
        if self.gatekeeper and _RETRY.exists() and kernel.can_be_preloaded(link):
            link.symlink_to(_RETRY)
            variables["LD_PRELOAD"] = ":".join(filter(None, (variables.get("LD_PRELOAD"), str(link))))
        if self.online:
            return {**variables, "WHYOOM_ONLINE": str(os.getpid())}
        return {**_WITHOUT_DOWNLOADS, **variables, **_OFFLINE}

    def prepare(self) -> None:
        """Whatever is too costly to do before the sandbox is known to work."""

    def substitute(self, file: Path, content: bytes) -> None:
        """Has the job find `content` in `file`, a path without links, and leaves the real one as it is."""
        raise WhyoomError("without a sandbox, a patch cannot be tried")

    def enter(self) -> None:
        """Runs in the child, just before the job's program replaces it."""
        kernel.signal_at_parents_death(signal.SIGKILL)  # unwatched, a trial has no purpose and no end
        if self.gatekeeper:
            self.gatekeeper.hand_over(self.confine())
            inheritance.seal_descriptors()
            inheritance.give_up_the_machine()

    def confine(self) -> int:
        """Returns the descriptor for the gatekeeper."""
        raise NotImplementedError

    def rehearse(self) -> None:
        """Runs in a child that then exits, and raises OSError if a job could not work in this sandbox."""

    def written(self) -> dict[Path, Path]:
        """After the job: each file that it wrote, by its own name for it, and where that really is."""
        return {}

    def _temporary_files(self) -> dict[Path, Path]:
        """Those that went to the trial's own temporary folder, as `written` gives them."""
        temporary = self.scratch / "tmp"
        return {tempfile.gettempdir() / file.relative_to(temporary): file for file in files_under(temporary)}

    def named_paths(self) -> Iterator[Path]:
        """Where the command's arguments may point, as in `--out /data/run` or `out=/data/run`."""
        for argument in self.command[1:]:
            with contextlib.suppress(OSError, RuntimeError, ValueError):
                if os.sep in argument or os.path.lexists(argument):
                    yield Path(argument.rpartition("=")[2]).expanduser().resolve()


def files_under(folder: Path) -> Iterator[Path]:
    """The regular ones, without following links."""
    for parent, _, names in os.walk(folder):
        paths = (Path(parent, name) for name in names)
        yield from (path for path in paths if not os.path.islink(path) and os.path.isfile(path))


def _download_caches() -> list[Path]:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    hugging_face, torch = Path(os.environ.get("HF_HOME") or cache / "huggingface"), os.environ.get("TORCH_HOME")
    hub = Path(os.environ.get("HF_HUB_CACHE") or hugging_face / "hub")
    caches = (hub, hugging_face / "xet", Path(torch or cache / "torch") / "hub")
    for path in caches:
        with contextlib.suppress(OSError):
            path.mkdir(parents=True, exist_ok=True)
    return [path for path in caches if path.is_dir()]
