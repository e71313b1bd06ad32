"""The probe of one process: it attaches adapters, writes the journal, and sees the job out."""

from __future__ import annotations

import atexit
import gc
import os
import sys
import time

from ... import native
from ...libraries.paths import GENERATED
from ...record.journal import Journal, encode
from . import errors, guest, phases, ranks, threads, watching
from .adapters import ADAPTERS
from .inventory import Inventory
from .looks import LEAST_LARGE, Looks
from .progress import Progress
from .remedies import Remedy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import TracebackType

    from .adapters.base import Adapter

_SUPERVISOR_PATIENCE = 30.0
_RAISE_IN_THE_PROBE = ("builtins", "ctypes", "struct", "zlib")  # these modules, and the frameworks


class Probe:
    def __init__(self, folder: str | None, tapped: bool, visiting: bool = False) -> None:
        """A visiting probe came after the start and leaves before the end. Without a folder it writes nothing."""
        self.folder, self.tapped, self.visiting = folder, tapped, visiting
        self.undo: list[Callable[[], object]] = [watching.restore, lambda: setattr(phases, "current", None)]
        self.adapters: list[Adapter] = []
        self.remedies: list[Remedy] = []
        self.libraries: tuple[str, ...] = (os.path.dirname(native.FOLDER), os.path.dirname(os.__file__))
        self.libraries += (GENERATED,) * (sys.__dict__.get("argv", [])[:1] != ["-c"])
        self.looks, self.inventory = Looks(self), Inventory(self)
        self.progress = Progress(self, int(os.environ.get("WHYOOM_STEPS", "0")))
        self._journal: Journal | None = None
        self._preamble: list[dict[str, object]] = []
        self._awaited = list(ADAPTERS)
        self._expected: dict[object, Callable[[], None]] = {}
        self._pid = os.getpid()
        self._rank: dict[str, object] | None = None
        self._follows_threads = False

    def install(self) -> None:
        guest.on_fault(self._is_jobs_own)
        guest.watch(sys.modules["_frozen_importlib"]._find_and_load, None, self._imported, False)
        phases.current = phases.Phases(self)
        if self.visiting:
            return
        atexit.register(guest.quietly, self.finish)
        if Remedy(self, "paced-gc"):
            guest.pace(gc.collect, sys.version_info < (3, 14))

    @property
    def forked(self) -> bool:
        return os.getpid() != self._pid

    def write(self, event: dict[str, object], keep: str = "tail") -> None:
        """A process that has nothing to say leaves no file. After a fork, the child starts its own."""
        if self.folder is None:
            return
        if self._journal is None or self._journal.image != guest.image():
            self._journal = guest.thoroughly(self._open_journal)
        self._journal.write(encode(event), keep)

    def _open_journal(self) -> Journal:
        journal = Journal(self.folder or "", "probe", guest.image())
        for earlier in self._preamble:
            journal.write(encode(earlier), "head")
        return journal

    def notice(self, text: str, unseen: str | None = None) -> None:
        self.write({"type": "notice", "text": text, "unseen": unseen}, "head")

    def identify(self) -> None:
        """Called until a process group has had its say, since a job may make one at any time."""
        if (self._rank is None or "meeting" in self._rank) and (rank := ranks.identity(self.forked)):
            if rank != self._rank:
                self.write(rank, "head")
            self._rank = rank

    def when_imported(self, name: str, callback: Callable[[], None]) -> None:
        if name in sys.modules:
            callback()
        else:
            self._expected[name] = callback

    def attach_loaded(self) -> None:
        self._imported(None, None)

    def _imported(self, name: object, module: object) -> None:
        if self.visiting:
            guest.follow_libraries()
        if name in self._expected:
            guest.thoroughly(self._expected.pop(name))
        # This runs after every import, so a framework is asked only once its name is there.
        for kind in self._awaited:
            if kind.name in sys.modules and kind.is_loaded():
                self._awaited.remove(kind)
                guest.thoroughly(lambda: self._attach(kind))  # noqa: B023 (called at once)
                return self._imported(name, module)
        return None

    def _attach(self, kind: type[Adapter]) -> None:
        module = sys.modules[kind.name]
        version, folder = str(module.__dict__.get("__version__")), os.path.dirname(module.__file__ or "")
        self.libraries += (folder + "/",)
        self._preamble.append({"type": "framework", "name": kind.name, "version": version, "folder": folder + "/"})
        if self._journal:
            self.write(self._preamble[-1], "head")
        try:
            self.adapters.append(kind(self))
        except (AttributeError, KeyError, TypeError, RuntimeError) as error:
            self.notice(
                f"{kind.name} {version} is not as its adapter expects, so its steps and arrays are unseen: {error}.",
                "arrays",
            )
        if not self._follows_threads:
            self._follows_threads = True
            threads.follow(self)
        self.identify()
        self.looks.arm()

    def _is_jobs_own(self, error: BaseException, traceback: TracebackType | None) -> bool:
        """Another thread may raise an exception in this one, whatever code is current, as time-outs do."""
        package = type(error).__module__.partition(".")[0]
        is_expected = package in _RAISE_IN_THE_PROBE or any(package.startswith(kind.name) for kind in ADAPTERS)
        if isinstance(error, TimeoutError) or not is_expected:
            return True
        place = ""
        while traceback:
            code = traceback.tb_frame.f_code
            place, traceback = f" at {os.path.basename(code.co_filename)}:{traceback.tb_lineno}", traceback.tb_next
        self.notice(
            f"The probe stopped after a fault of its own ({type(error).__name__}{place}); the job went on.", "arrays"
        )
        return False

    def finish(self, stopped: bool = False) -> None:
        self.see_out(sys.__dict__.get("last_value"), sys.__dict__.get("last_traceback"), stopped)

    def see_out(self, error: BaseException | None, traceback: TracebackType | None, stopped: bool = False) -> None:
        for remedy in self.remedies:
            remedy.write()
        if self.progress.tick or error is not None or self._journal or self.progress.has_optimizer():
            self.progress.finish()
            self.looks.take(traceback, final=True)
            self.write({"type": "exit", **self.last_facts(error), "stopped": stopped}, "head")
        if self._journal or guest.top(False) > LEAST_LARGE:
            guest.thoroughly(self.inventory.update)
        guest.retire()

    def last_facts(self, error: BaseException | None) -> dict[str, object]:
        progress = self.progress
        facts = {**progress.position(), "batches": progress.batches, "has_optimizer": progress.has_optimizer()}
        if error is not None:
            facts.update(error=type(error).__name__, raised=errors.describe(error))
        return facts

    def stop(self) -> None:
        """Wait to be ended with the rest of the tree.

        Exiting would let a wrapper script take a job that was cut short for one that succeeded.
        """
        self.finish(stopped=True)
        for stream in (sys.stdout, sys.stderr):
            try:  # noqa: SIM105 (contextlib may not be loaded)
                stream.flush()
            except (AttributeError, OSError, ValueError, RuntimeError):
                pass
        try:
            os.close(os.open(os.path.join(self.folder or "", f"{os.getpid()}.stop"), os.O_WRONLY | os.O_CREAT, 0o666))
            time.sleep(_SUPERVISOR_PATIENCE)
        finally:
            os.kill(os.getpid(), sys.modules["_signal"].SIGKILL)
