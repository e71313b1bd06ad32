"""How a run ended, and whether memory was the reason."""

import signal
from dataclasses import dataclass
from typing import Literal

from whyoom.ledger.process import Process
from whyoom.record.events import End, Launch, Refusal, Sample

Status = Literal["finished", "failed", "out_of_memory", "stopped", "unknown"]
Certainty = Literal["measured", "likely", "possible"]
Proof = Literal["limit", "kill", "refusal", "error", "full"]

SIGBUS, SIGKILL = 7, 9  # Linux's, wherever the recording is read
LAST_SECONDS = 3.0  # a job that lived longer than this after a refusal survived it
NEARLY_FULL = 0.9
SHM_CROWDED = 0.5  # /dev/shm fills and empties between two samples


@dataclass(frozen=True)
class Ending:
    status: Status
    ran_out_of: Literal["host", "shm"] | None = None
    certainty: Certainty = "measured"
    proof: Proof | None = None
    refusal: tuple[Process, Refusal] | None = None


def signal_name(number: int) -> str:
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"


def judge(launch: Launch, end: End | None, samples: list[Sample], processes: list[Process], last_total: int) -> Ending:
    """`last_total` is the most host memory in use during the run's last seconds."""
    if end is None:
        return Ending("unknown", certainty="possible")
    if end.stopped_by:
        return Ending("out_of_memory", "host", proof="limit") if end.stopped_by == "limit" else Ending("stopped")
    if end.exit_code == 0:
        return Ending("finished")
    exits = [process.exit for process in processes if process.exit and process.exit.error]
    signs = {exit.sign for exit in exits}

    def died_of(number: int) -> bool:
        return number == end.signal or end.exit_code == 128 + number  # as a wrapper's shell passes it on

    killed = died_of(SIGKILL) or "killed" in signs
    # The count covers the whole cgroup, so a kill may have hit some other program.
    if end.oom_kills and (killed or not exits):
        return Ending("out_of_memory", "host", "measured" if killed else "likely", "kill")
    if "shm" in signs:
        return Ending("out_of_memory", "shm", proof="error")
    crowded = launch.shm_bytes and any(sample.shm_used > launch.shm_bytes * SHM_CROWDED for sample in samples)
    if (died_of(SIGBUS) or "bus" in signs) and crowded:
        return Ending("out_of_memory", "shm", "likely", "full")
    refusals = [(process, refusal) for process in processes for refusal in process.refusals]
    refusal = max(refusals, key=lambda each: each[1].time, default=None)
    if "host" in signs:
        return Ending(
            "out_of_memory", "host", "measured" if refusal else "likely", "refusal" if refusal else "error", refusal
        )
    if refusal and not exits and end.time - refusal[1].time < LAST_SECONDS:
        return Ending("out_of_memory", "host", "likely", "refusal", refusal)
    if killed and last_total > launch.capacity * NEARLY_FULL:
        return Ending("out_of_memory", "host", "likely", "full")
    return Ending("failed")
