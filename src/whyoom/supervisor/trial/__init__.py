"""A trial: the job runs for its memory and not for its results, in a sandbox and perhaps on virtual cards."""

import os
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from whyoom.errors import WhyoomError
from whyoom.record.events import VirtualCard
from whyoom.supervisor.trial import kernel, reads, sandbox, scratch
from whyoom.supervisor.trial.books import Books
from whyoom.supervisor.trial.sandbox import Mechanism

STDOUT, STDERR = "stdout", "stderr"  # in a plan's `results`


@dataclass(frozen=True)
class Plan:
    card: VirtualCard | None  # without one, the job has the machine's real cards
    mechanism: Mechanism = Mechanism.AUTO
    online: bool = False
    bottomless: bool = False  # the card refuses nothing
    lean: bool = False  # convolutions get no workspaces
    results: Path | None = None  # a folder that takes the job's output and its losses
    compared: bool = False  # the job is seeded and its losses are read, which makes it wait for its GPU
    lists_reads: bool = False  # the paths that the job opens go to `results` too
    edits: Mapping[Path, bytes] = field(default_factory=dict)  # what the job finds in place of these files
    # Is shown the files that the job wrote, as `Sandbox.written` gives them, before they are deleted.
    inspect: Callable[[dict[Path, Path]], None] | None = None

    @property
    def streams(self) -> tuple[Path, Path] | None:
        """Where the job's stdout and stderr go, if not to whyoom's own."""
        if self.results:
            return self.results / STDOUT, self.results / STDERR
        return (Path(os.devnull),) * 2 if self.bottomless or self.lean else None


class Trial:
    def __init__(self, plan: Plan, command: list[str], run: Path) -> None:
        self.plan = plan
        self.books: Books | None = None
        self._scratch = scratch.Scratch()
        try:
            plain = kernel.can_be_preloaded(tempfile.gettempdir())
            writable = [*filter(None, (run, plan.results))]
            if plan.card:
                self.books = Books(self._scratch.new_folder(None if plain else "/tmp"), plan.card, plan.bottomless)
                writable.append(self.books.folder)
            self.sandbox = sandbox.choose(plan.mechanism, command, writable, plan.online, self._scratch.new_folder)
            self.sandbox.has_real_gpus = plan.card is None
            for file, content in plan.edits.items():
                self.sandbox.substitute(file, content)
        except BaseException as error:
            self._scratch.close()
            if isinstance(error, OSError):
                raise WhyoomError(f"cannot prepare the trial in {tempfile.gettempdir()}: {error.strerror}") from None
            raise

    def environment(self, variables: dict[str, str]) -> dict[str, str]:
        if self.plan.results:
            # A job that is killed keeps what it has printed, and no progress bar wraps where its speed takes it.
            variables = {**variables, "PYTHONUNBUFFERED": "1", "COLUMNS": "500"}
        if self.plan.results and self.plan.lists_reads:
            variables = reads.environment(variables, self.plan.results)
        if self.plan.compared:
            variables = {"PYTHONHASHSEED": "0", **variables, "WHYOOM_COMPARED": str(self.plan.results)}
        if self.books is None:
            return self.sandbox.environment(variables)
        if self.plan.mechanism is Mechanism.NONE:  # real runs would reuse kernels that were tuned on made-up timings
            variables = {**variables, "TORCHINDUCTOR_CACHE_DIR": str(self.books.folder / "inductor")}
        if self.plan.lean:
            variables = {**variables, "CUDNN_CONV_WSCAP_DBG": "0"}
        return self.sandbox.environment(self.books.environment(variables))

    def begin(self) -> None:
        """Once the job has been started."""
        if self.sandbox.gatekeeper:
            self.sandbox.gatekeeper.start()

    def conclude(self) -> None:
        """Once it has ended."""
        for folder in filter(None, (self.sandbox.scratch, self.plan.results)):
            scratch.check_room(folder)
        if self.plan.inspect:
            self.plan.inspect(self.sandbox.written())

    def close(self) -> None:
        if self.sandbox.gatekeeper:
            self.sandbox.gatekeeper.stop()
        self._scratch.close()
