"""Each pool's peak, and a pool's state when it refused or ran out."""

from collections.abc import Iterator
from typing import Literal

from whyoom.ledger.gpu import Gpu, Refused
from whyoom.ledger.modules import largest_parts, models_of
from whyoom.ledger.moment import Moment
from whyoom.ledger.run import Run
from whyoom.ledger.sites import Place
from whyoom.ledger.trend import Trend, trends
from whyoom.record.shows import Shows
from whyoom.record.terms import BACKWARD, FORWARD, LOSS, OPTIMIZER
from whyoom.report.model import Failure, Growth, ModuleUse, Pool, Where

MOST_MODULES = 16
STAGES: dict[int | None, Literal["forward", "backward", "optimizer"]] = {
    FORWARD: "forward",
    LOSS: "forward",
    BACKWARD: "backward",
    OPTIMIZER: "optimizer",
}


def where_of(run: Run, place: Place | None) -> Where | None:
    return Where(place.file, place.line, run.sources.get(place[:2])) if place else None


def pools(run: Run) -> list[Pool]:
    found, rising = list(_peaks(run)), trends(run)
    for pool in found:
        trend = rising.get(pool.name)
        is_known = trend and (trend.per_step or not run.launch.card)  # a virtual card's seconds are not the job's
        pool.growth = _growth(run, trend) if trend and is_known else None
    return found


def _growth(run: Run, trend: Trend) -> Growth:
    is_timed = Shows.CLOCK in run.shows and not run.launch.card
    per_step = None if trend.per_step is None else int(trend.per_step)
    growth = Growth(per_step, int(trend.per_second) if is_timed else None, None, None)
    if trend.room and not run.ending.ran_out_of:
        growth.full_at_step = trend.full_at_step
        growth.full_in_seconds = None if run.launch.card else int(trend.seconds_left)
    return growth


def _peaks(run: Run) -> Iterator[Pool]:
    launch = run.launch
    if Shows.HOST in run.shows:
        yield _at(run, run.peak, Pool("host", launch.node, launch.capacity, None, None, None, {}))
    if run.shm_peak or run.ending.ran_out_of == "shm":
        yield Pool("shm", launch.node, launch.shm_bytes, run.shm_peak, None, None, _shm_ledger(run))
    for gpu in run.gpus:
        reserved = gpu.reserved if Shows.RESERVE in run.shows else None
        pool = Pool(gpu.name, launch.node or None, gpu.capacity, None, gpu.allocated, reserved, {}, card=gpu.product)
        yield _at(run, gpu.peak, pool)


def _at(run: Run, peak: Moment | None, pool: Pool) -> Pool:
    if peak:
        pool.peak_bytes, pool.ledger, pool.modules = peak.total, peak.ledger, _modules(peak)
    pool.named_phase = run.named_phase(peak)
    if peak and (when := peak.when) and not (run.launch.block and when.phase == "load"):
        pool.phase, pool.stage, pool.step = when.phase, STAGES.get(when.stage), when.step
    return pool


def _modules(moment: Moment) -> list[ModuleUse]:
    modules = largest_parts(models_of(moment.main)) if moment.main else []
    return [ModuleUse(module.name, module.type, module.size, module.ledger) for module in modules[:MOST_MODULES]]


def failure(run: Run) -> Failure:
    if run.ending.ran_out_of == "shm":
        return Failure("shm", None, run.launch.shm_bytes, None, None, None, _shm_ledger(run), None)
    if run.ending.ran_out_of == "gpu":
        return refusal(run, run.ending.refused) if run.ending.refused else _outside_the_allocator(run.ending.gpu)
    moment, refused = run.failure, run.ending.refusal
    cached = moment.ledger.get("cached", 0) if moment and moment.main and moment.main.layout.small is not None else None
    return Failure(
        pool="host",
        requested_bytes=refused[1].size if refused else None,
        capacity_bytes=run.launch.capacity,
        free_bytes=max(0, run.launch.capacity - moment.total) if moment and run.ending.proof == "limit" else None,
        allocated_bytes=moment.total - cached if moment and cached is not None else None,
        cached_bytes=cached,
        ledger=moment.ledger if moment else None,
        where=where_of(run, refused[0].sites.place(refused[1].site)) if refused else None,
        named_phase=run.named_phase(moment),
    )


def refusal(run: Run, refused: Refused) -> Failure:
    request, shortage = refused.request, refused.shortage
    return Failure(
        pool=refused.gpu.name,
        requested_bytes=request.size,
        capacity_bytes=refused.gpu.capacity,
        free_bytes=shortage.free if shortage else None,
        allocated_bytes=refused.state.allocated,
        cached_bytes=refused.cached,
        ledger=refused.moment.ledger,
        where=where_of(run, refused.process.sites.place(request.site)),
        requested_shape=None if request.shape is None else list(request.shape),
        requested_dtype=request.dtype or None,
        largest_free_block_bytes=shortage.largest_free if shortage else None,
        refusals=refused.state.refusals,
        modules=_modules(refused.moment),
        named_phase=run.named_phase(refused.moment),
    )


def _outside_the_allocator(gpu: Gpu | None) -> Failure:
    if gpu is None:
        return Failure("cuda:0", None, None, None, None, None, None, None)
    return Failure(gpu.name, None, gpu.capacity, None, None, None, gpu.peak.ledger, None)


def _shm_ledger(run: Run) -> dict[str, int]:
    return {"loader" if any(process.loaders for process in run.processes) else "held": run.shm_peak}
