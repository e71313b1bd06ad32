"""The options that make a run a trial."""

import os
from dataclasses import replace
from pathlib import Path

from whyoom.cards import CARDS, parse_cards
from whyoom.cli.output import complain
from whyoom.errors import WhyoomError
from whyoom.ledger.run import Run
from whyoom.record.events import VirtualCard
from whyoom.record.reader import LEAN, NEED, read
from whyoom.supervisor import procfs
from whyoom.supervisor.supervise import Options, Supervisor
from whyoom.supervisor.trial import Plan
from whyoom.supervisor.trial.sandbox import Mechanism

SECONDS = 120.0
SHARE_OF_THE_HOST = 0.8


def plan(gpu: str | None, memory: int | None, mechanism: Mechanism | None, online: bool) -> Plan | None:
    if gpu is None:
        for option, given in (("--gpu-memory", memory), ("--sandbox", mechanism), ("--online", online)):
            if given:
                raise WhyoomError(f"{option} is for a virtual card; name one too, as in --gpu a100-40gb")
        return None
    name, count = parse_cards(gpu)
    card = VirtualCard(name, memory or CARDS[name].total, CARDS[name].context, count)
    return Plan(card, mechanism or Mechanism.AUTO, online)


def seconds(plan: Plan) -> float:
    """How long a trial runs unless told. Ranks that share cores need longer to get as far."""
    return SECONDS * (2 if plan.card and plan.card.count > len(os.sched_getaffinity(0)) else 1)


def measure_need(recorded: Run, command: list[str], folder: Path, options: Options, first: Plan) -> bool:
    """A failure shows only where the card ended, so the job runs once more on one that refuses nothing.

    Not without a sandbox, and not for a job that adapts to refusals: one that probes for its largest batch would
    never stop. Returns whether it ran.
    """
    if recorded.ending.ran_out_of != "gpu" or recorded.survived or recorded.card_failed:
        return False
    if first.mechanism is Mechanism.NONE:
        return False
    complain("it does not fit; running it once more, silently, to measure what it needs (Ctrl-C cuts that short)")
    # Past the failure the job may copy far more to the host, and nobody asked for this run.
    spare = int(min(procfs.sizes("/proc/meminfo")["MemAvailable"], recorded.launch.capacity) * SHARE_OF_THE_HOST)
    options = replace(options, limit=options.limit or spare)
    try:
        Supervisor(command, folder / NEED, options, replace(first, bottomless=True)).supervise()
        if first.card and _may_fit_without_workspaces(Run(read(folder)), first.card):
            complain("it may fit without the workspaces of its convolutions; trying that too")
            Supervisor(command, folder / LEAN, options, replace(first, lean=True)).supervise()
    except WhyoomError as error:
        complain(str(error))
    return True


def _may_fit_without_workspaces(run: Run, card: VirtualCard) -> bool:
    """A workspace that is granted stays in the cache, where a later block can pin it."""
    had_any = any(each.with_workspaces for gpu in run.gpus for tenant in gpu.tenants for each in tenant.reserves)
    need = run.whole_need
    if not had_any or need is None or (need.end and need.end.stopped_by == "interrupt"):
        return False
    return all(gpu.least <= card.total for gpu in need.gpus)
