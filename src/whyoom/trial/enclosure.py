"""A trial's surroundings: its sandbox, its virtual cards, and the folder that takes its output."""

import signal
import tempfile
import time
from pathlib import Path

from whyoom.base.errors import WhyoomError
from whyoom.observe.supervisor.recorder import Recorder
from whyoom.observe.supervisor.surroundings import Surroundings
from whyoom.observe.supervisor.tree import Tree
from whyoom.record.events import CardUsage, Launch, Sample
from whyoom.record.terms import SKIP_AT, UNTIL
from whyoom.trial import reads, standstill
from whyoom.trial.card import VirtualCards
from whyoom.trial.repetition import Repetition
from whyoom.trial.sandbox import choice, kernel
from whyoom.trial.sandbox.choice import Mechanism
from whyoom.trial.scratch import Scratch
from whyoom.trial.spec import Spec

STDOUT, STDERR = "stdout", "stderr"  # in the folder `output`


class Enclosure(Surroundings):
    def __init__(self, spec: Spec, command: list[str], run: Path, scratch: Scratch) -> None:
        self._spec, self._cards, self._standstill = spec, None, standstill.Standstill()
        try:
            self.output = scratch.new_folder() if spec.captured else None
            writable = [*filter(None, (run, self.output))]
            if spec.card:
                parent = None if kernel.can_be_preloaded(tempfile.gettempdir()) else "/tmp"
                self._cards = VirtualCards(scratch.new_folder(parent), spec.card, spec.bottomless, spec.lean)
                writable.append(self._cards.folder)
            self.sandbox = choice.choose(spec.mechanism, command, writable, spec.online, scratch.new_folder)
            self.sandbox.has_real_gpus = spec.card is None
            for file, content in spec.edits.items():
                self.sandbox.substitute(file, content)
        except OSError as error:
            raise WhyoomError(f"cannot prepare the trial in {tempfile.gettempdir()}: {error.strerror}") from None
        super().__init__(self.sandbox.command)
        self.streams = (self.output / STDOUT, self.output / STDERR) if self.output else None
        self.nvml = self._cards.as_nvml() if self._cards else None
        self._repetition = None
        if self._cards and spec.may_end_early:
            self._repetition = Repetition(self._cards.folder, spec.options.seconds or 0)

    def describe(self, launch: Launch) -> None:
        launch.card, launch.online = self._spec.card, self._spec.online
        launch.sandboxed = self._spec.mechanism is not Mechanism.NONE
        launch.copied_to = str(self.sandbox.copied_to) if self.sandbox.copied_to else None

    def environment(self, variables: dict[str, str]) -> dict[str, str]:
        spec = self._spec
        if self.output:
            # A job that is killed keeps what it has printed, and no progress bar wraps where its speed takes it.
            variables = {**variables, "PYTHONUNBUFFERED": "1", "COLUMNS": "500"}
        if self.output and spec.lists_reads:
            variables = reads.environment(variables, self.output)
        if spec.compared:
            variables = {"PYTHONHASHSEED": "0", **variables, "WHYOOM_COMPARED": str(self.output)}
        if self._cards is None:
            return self.sandbox.environment(variables)
        if spec.mechanism is Mechanism.NONE:  # real runs would reuse kernels that were tuned on made-up timings
            variables = {**variables, "TORCHINDUCTOR_CACHE_DIR": str(self._cards.folder / "inductor")}
        variables = {**variables, "WHYOOM_STAND_INS": str(self._cards.folder)}
        if spec.may_end_early or spec.skips_at:
            variables = {**variables, UNTIL: str(time.monotonic() + (spec.options.seconds or 0))}
            variables[SKIP_AT] = str(spec.skips_at or 0)
        if spec.generates_at_most:
            variables = {**variables, "WHYOOM_GENERATE_AT_MOST": spec.generates_at_most}
        if spec.traced and spec.bottomless:
            variables = {**variables, "WHYOOM_TRACE": "1"}
        if spec.outer_ranks_only:
            variables = {**variables, "WHYOOM_OUTER_RANKS_ONLY": "1"}
        if spec.eager:
            variables = {**variables, "TORCH_COMPILE_DISABLE": "1"}
        return self.sandbox.environment(self._cards.environment(variables))

    def enter(self) -> None:
        self.sandbox.enter()

    def begin(self) -> None:
        if self.sandbox.gatekeeper:
            self.sandbox.gatekeeper.start()

    def has_stalled(self, tree: Tree) -> bool:
        if self._spec.outer_ranks_only and self._cards and self._cards.asks_for_all_ranks():
            tree.send(signal.SIGKILL)  # any other signal would have its launcher print a traceback
        return self._cards is not None and self._standstill.is_reached(tree.processes)

    def has_repeated(self, sample: Sample, cards: list[CardUsage]) -> bool:
        return self._repetition is not None and self._repetition.is_reached(sample, cards)

    def before_stopping(self, tree: Tree) -> None:
        if self._cards:
            standstill.ask_where(self._cards.folder, tree.processes)

    def end(self, tree: Tree, recorder: Recorder) -> None:
        tree.send(signal.SIGKILL)  # a trial leaves nothing behind, and its sandbox is about to go
        if self._cards:
            recorder.write(self._cards.unmodelled(), "head")
            if left_out := self._cards.left_out():
                recorder.write(left_out, "head")
            for stood in standstill.answers(self._cards.folder):
                recorder.write(stood, "head")

    def close(self) -> None:
        if self.sandbox.gatekeeper:
            self.sandbox.gatekeeper.stop()
