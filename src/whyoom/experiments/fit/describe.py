"""Puts a plan's changes into the job's own names: in words, and as lines that do the same without whyoom."""

import os
from collections import defaultdict
from collections.abc import Iterator

import msgspec

from whyoom.base.units import listed
from whyoom.cures.levers import flag
from whyoom.experiments.fit.basis import Basis
from whyoom.experiments.fix.shell import command_line, quote
from whyoom.ledger.modules import names_of
from whyoom.observe.remedies import settings
from whyoom.record import trace
from whyoom.record.module_paths import Pattern, indexed, shortened
from whyoom.record.plan import Accumulate, Change, Edit, Flag, OnModules, OnOptimizer, Remedy
from whyoom.report.model import Where
from whyoom.report.wording import of_a_plan

MOST_NAMED = 3  # patterns in a sentence; the plan has them all


def in_brief(changes: list[Change], basis: Basis) -> str:
    """Without the allocator's setting, which nearly every plan has."""
    chief = [change for change in changes if not isinstance(change, Remedy)] or changes
    return "; ".join(summary(change, basis) for change in chief) or "no change"


def summary(change: Change, basis: Basis) -> str:
    return of_a_plan("summaries", change.lever, **_figures(change, basis))


def by_hand(change: Change, basis: Basis) -> list[str]:
    return of_a_plan("by-hand", change.lever, **_figures(change, basis)).splitlines()


def target(change: Change, basis: Basis) -> str:
    if isinstance(change, OnModules):
        return ", ".join(name for variable, own in _by_variable(change, basis) for name in own.named_after(variable))
    return change.target


def where(change: Change, basis: Basis) -> Where | None:
    lines: list[trace.Line | None] = []
    if isinstance(change, Edit):
        lines = [(os.path.abspath(change.file), change.line)]
    elif isinstance(change, OnModules):
        lines = [module.called_at for module in _modules(change, basis)]
    elif isinstance(change, OnOptimizer) and basis.course:
        lines = [each.called_at for each in basis.course.job.optimizers if each.name == change.optimizer]
    return next((Where(*line, None) for line in lines if line), None)


def _figures(change: Change, basis: Basis) -> dict[str, object]:
    job = basis.course.job if basis.course else None
    figures = {**msgspec.structs.asdict(change), "trainer": job and job.trainer}
    if isinstance(change, OnModules):
        figures.update(_of_modules(change, basis))
    elif isinstance(change, Accumulate) and job:
        figures["flags"] = [command_line([*each.words]) for each in flag.for_a_smaller_batch(job, change.pieces)]
    elif isinstance(change, Flag):
        figures["words"] = command_line([*change.words])
    elif isinstance(change, Remedy):
        figures["variables"] = [
            f"{each.variable}={quote(each.value)}" for each in settings(change.name, {}, os.environ)
        ]
    return figures


def _of_modules(change: OnModules, basis: Basis) -> dict[str, object]:
    parts, modules = _by_variable(change, basis), _modules(change, basis)
    names = [name for variable, own in parts for name in own.named_after(variable)]
    if len(names) > MOST_NAMED:
        counts = [len(pattern.paths) for _, own in parts for pattern in own.patterns]
        names[MOST_NAMED - 1 :] = [f"{sum(counts[MOST_NAMED - 1 :])} other modules"]
    every = basis.course.job.modules if basis.course else []
    prefixes = tuple(f"{path}." if path else "" for path in change.paths)
    inside = [module for module in every if module.model == change.model and module.path.startswith(prefixes)]
    return {
        "names": listed(names),
        "expressions": [each for variable, own in parts for each in _expressions(variable, own.patterns)],
        "has_statistics": any(module.tracks_statistics for module in (*modules, *inside)),
        "is_of_transformers": any(module.library == "transformers" for module in (*modules, *inside)),
    }


def _expressions(variable: str, patterns: list[Pattern]) -> Iterator[str]:
    """Items of a Python list of those modules."""
    for prefix, numbers, suffix in patterns:
        if not numbers:
            yield _reached(variable, prefix)
        elif not Pattern(prefix, numbers, suffix).is_a_slice:
            path = f"{prefix}{{n}}{suffix}"
            yield f"*({variable}.get_submodule(f{path!r}) for n in range({numbers.start}, {numbers.stop}))"
        else:
            items = f"{_reached(variable, prefix[:-1])}[{numbers.start}:{numbers.stop}]"
            yield f"*({_reached('each', suffix[1:])} for each in {items})" if suffix else f"*{items}"


def _reached(variable: str, path: str) -> str:
    if all(name.isidentifier() or name.isdecimal() for name in path.split(".")):
        return indexed(f"{variable}.{path}")
    return f"{variable}.get_submodule({path!r})" if path else variable


def _modules(change: OnModules, basis: Basis) -> list[trace.Module]:
    paths, every = set(change.paths), basis.course.job.modules if basis.course else []
    return [module for module in every if module.model == change.model and module.path in paths]


def _by_variable(change: OnModules, basis: Basis) -> list[tuple[str, OnModules]]:
    """Each model of that class by the job's name for it, with the part of the change that it has."""
    course = basis.course
    processes = [each for gpu in basis.run.gpus for each in gpu.processes if course and each.pid == course.trace.pid]
    names = names_of([each for process in processes for each in process.models])
    paths: dict[str, list[str]] = defaultdict(list)
    for module in _modules(change, basis):
        name, ending = names.get(module.id, ""), indexed(f"x.{module.path}")[1:] if module.path else ""
        is_named = name.endswith(ending) and name not in ("", module.type)  # a part may have been called by itself
        paths[name.removesuffix(ending) if is_named else change.model].append(module.path)
    if len(paths) < 2:
        return [(next(iter(paths), change.model), change)]
    texts = {variable: map(str, shortened(filter(None, dict.fromkeys(own)))) for variable, own in paths.items()}
    return [(variable, msgspec.structs.replace(change, modules=tuple(own))) for variable, own in texts.items()]
