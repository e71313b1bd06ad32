"""What a cause gets to examine in a log or a paste."""

from dataclasses import dataclass
from functools import cached_property

from whyoom.diagnose.evidence.balance import Balance
from whyoom.importers.text.context import Context
from whyoom.importers.text.smi import Card
from whyoom.ledger.sites import Place
from whyoom.libraries.library import Library
from whyoom.record.messages import Certainty, Message
from whyoom.record.shows import Shows

SMALL_VICTIM = 0.25  # of what was in use
TRAINED = 3  # lines of progress, after which a job is taken to have fitted for a while


@dataclass
class TextEvidence:
    message: Message  # the failure; one of no shortage where the text has none
    context: Context
    table: list[Card]

    @cached_property
    def balance(self) -> Balance:
        return Balance(self.message)

    @cached_property
    def shows(self) -> Shows:
        if not self.message.ran_out_of:
            return Shows.TABLE
        if self.message.pool != "gpu":
            return Shows.MESSAGE | Shows.HOST_MESSAGE | Shows.FULL_POOL
        shows = Shows.MESSAGE | Shows.GPU_MESSAGE
        if not (self.balance.is_capped or self.balance.is_over_block_limit):
            shows |= Shows.FULL_POOL
        return shows | Shows.TABLE if self.balance.outside is None else shows  # or the message has told it better

    @property
    def certainty_of_the_table(self) -> Certainty:
        """Beside a message it may be of another moment, so it raises only suspicions."""
        return "possible" if Shows.MESSAGE in self.shows else "likely"

    @property
    def is_a_programs_request(self) -> bool:
        """Whether all the memory of one compiled program was refused, for no other stated reason."""
        return self.message.trait == "program" and not self.message.meaning and bool(self.message.requested)

    @property
    def place(self) -> Place | None:
        frame = self.context.place
        return Place(frame.file, frame.line, frame.function) if frame else None

    @property
    def host_bytes(self) -> int:
        """In use at a kill. Forks share pages, so the sum of the kernel's table is only a bound."""
        return sum(size for _, _, size in self.context.tasks) or self.message.allocated or 0

    @property
    def is_the_victim_small(self) -> bool:
        return self.message.own is not None and self.message.own < self.host_bytes * SMALL_VICTIM

    @property
    def has_trained(self) -> bool:
        return self.context.progress >= TRAINED

    @property
    def preallocators(self) -> list[Library]:
        return [library for library in self.context.libraries if library.no_preallocation]
