"""JAX's part of a GPU, and the share of a card that it can be given."""

from math import floor

from whyoom.base.units import MIB
from whyoom.ledger.gpu_process import GpuProcess
from whyoom.ledger.moment import Moment, Part
from whyoom.ledger.sites import Sites
from whyoom.record.events import Dropped, Program

BESIDE_THE_POOL = 512 * MIB  # for compiled kernels, CUDA graphs and libraries' handles; whyoom's own allowance
MOSTLY = 0.9


def largest_share(capacity: int, outside: int) -> float:
    """In whole per cent. `outside` is what else is on the card."""
    return max(0, floor(100 * (capacity - outside - BESIDE_THE_POOL) / capacity)) / 100


def part_in(moment: Moment) -> Part | None:
    return next(
        (each for each in moment.parts if isinstance(each.process, GpuProcess) and each.process.is_of_xla), None
    )


def donatable(process: GpuProcess, program: Program) -> tuple[dict[str, int], bool]:
    """The arguments that the program replaces, less those that the job keeps; and whether it surely reads none again.

    That is sure only of what goes in the very statement that makes the call.
    """
    sites, line = process.sites, process.sites.place(program.site)
    calls = [each for each in process.events.all(Dropped) if sites.place(each.site) == line]
    if not calls:
        return program.replaced, False
    if arguments := _within(program, max(_dropped_at_once(sites, each) for each in calls)):
        return arguments, True
    return _within(program, max(sum(size for _, size in each.ends) for each in calls)), False


def _dropped_at_once(sites: Sites, call: Dropped) -> int:
    statements = set(sites.places(call.site))
    return sum(size for end, size in call.ends if sites.place(end) in statements)


def _within(program: Program, dropped: int) -> dict[str, int]:
    chosen: dict[str, int] = {}
    for name, size in sorted(program.replaced.items(), key=lambda each: -each[1]):
        if (sum(chosen.values()) + size) * MOSTLY <= dropped:
            chosen[name] = size
    return {name: size for name, size in program.replaced.items() if name in chosen}
