"""The remedies that --remedy knows. None changes what a job computes."""

import re
from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType
from typing import NamedTuple

from whyoom.base.errors import WhyoomError
from whyoom.base.units import MIB, listed, parse_size

# Fixing the threshold stops glibc from raising it, up to 32 MiB, each time that a larger block is freed. Arrays from
# this size up then have mappings of their own, which go back to the system and cannot be pinned by a small neighbour.
MMAP_THRESHOLD = 65536
QUEUE_BYTES = 96 * MIB  # that a bounded queue may hold

_ALLOCATOR_VARIABLES = ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF")  # every version reads the first
_EXPANDABLE = re.compile(r"expandable_segments\s*:\s*(\w*)")


Parameters = Mapping[str, int]  # all are sizes
Remedies = Mapping[str, Parameters]  # by name, each with the parameters that were given


class Setting(NamedTuple):
    variable: str
    value: str
    overridden: str  # what the user had set, if it was otherwise


def _expandable_segments(environment: Mapping[str, str], parameters: Parameters) -> Iterator[Setting]:
    """PyTorch reads only one of its two variables, so the option joins whichever the user has."""
    wanted, own = "expandable_segments:True", [name for name in _ALLOCATOR_VARIABLES if name in environment]
    for name in own or _ALLOCATOR_VARIABLES[:1]:
        options = environment.get(name, "").strip(", ")
        found = _EXPANDABLE.search(options)
        value = _EXPANDABLE.sub(wanted, options) if found else ",".join(filter(None, (options, wanted)))
        yield Setting(name, value, f"{found[0]} in {name}" if found and found[1] != "True" else "")


def _malloc_tuning(environment: Mapping[str, str], parameters: Parameters) -> Iterator[Setting]:
    name, value = "MALLOC_MMAP_THRESHOLD_", str(parameters["threshold"])
    own = environment.get(name, value)
    yield Setting(name, value, "" if own == value else f"{name}={own}")


class Remedy(NamedTuple):
    did: str  # with {count}, {times}, {size}, {seconds} and its parameters
    needs: str  # what a job must have for it to act
    defaults: Parameters = MappingProxyType({})
    # If the environment is all that it changes.
    settings: Callable[[Mapping[str, str], Parameters], Iterator[Setting]] | None = None


REMEDIES = {
    "paced-gc": Remedy(
        "collected {times} in {seconds}, and {size} went back to the system", "large blocks that kept growing"
    ),
    "loader-budget": Remedy(
        "bounded {count} of the job's queues", "a loader whose queue was over the budget", {"budget": QUEUE_BYTES}
    ),
    "grow-on-demand": Remedy("turned preallocation off", "JAX or TensorFlow"),
    "bound-queue": Remedy(
        "waited for the engine {times}, which freed {size}", "an MXNet engine that fell behind", {"budget": QUEUE_BYTES}
    ),
    "release-between-phases": Remedy(
        "dropped {size} of intermediate results, at {count} of the switches between functions",
        "a Theano function that kept its intermediate results",
    ),
    "expandable-segments": Remedy(
        "told PyTorch's allocator to use expandable segments", "PyTorch on a GPU", settings=_expandable_segments
    ),
    "malloc-tuning": Remedy(
        "set MALLOC_MMAP_THRESHOLD_={threshold}, so that glibc returns freed arrays at once",
        "glibc's malloc",
        {"threshold": MMAP_THRESHOLD},
        _malloc_tuning,
    ),
}


def parameters_of(name: str, given: Parameters) -> Parameters:
    return {**REMEDIES[name].defaults, **given}


def settings(name: str, given: Parameters, environment: Mapping[str, str]) -> list[Setting]:
    """The environment variables that a remedy consists of. Those that act from within the job have none."""
    find = REMEDIES[name].settings
    return list(find(environment, parameters_of(name, given))) if find else []


def parse_remedies(texts: list[str], source: str = "--remedy") -> Remedies:
    """Each is `NAME` or `NAME:PARAMETER=SIZE`, and commas may part several."""
    remedies: dict[str, dict[str, int]] = {}
    for name, *assignments in (each.strip().split(":") for text in texts for each in text.split(",")):
        if name not in REMEDIES:
            raise WhyoomError(f"{source} knows no {name!r}; the remedies are {', '.join(REMEDIES)}")
        remedies[name], known = {}, REMEDIES[name].defaults
        for parameter, _, size in (assignment.partition("=") for assignment in assignments):
            if parameter not in known:
                takes = listed([f"{name}:{each}=SIZE" for each in known]) or "none"
                raise WhyoomError(f"{source}: {name} has no parameter {parameter!r}; it takes {takes}")
            remedies[name][parameter] = parse_size(size)
    return remedies


def spelled(name: str, parameters: Parameters) -> str:
    """As `parse_remedies` and the probe read it."""
    return ":".join([name, *(f"{parameter}={size}" for parameter, size in parameters.items())])
