"""A loader's queue holds many decoded batches.

Every worker keeps `prefetch_factor` batches ready. When they are all waiting, the model is the
bottleneck, and a shorter queue would feed it just as well. A shuffle buffer that comes after
decoding is the same fault.

Kind: waste

Evidence: More than four batches wait in a loader's queue, or decoded samples pass through a buffer inside it.

Cure: Fewer workers, less prefetch; shuffle before decoding; or `--remedy loader-budget`.
"""

from collections.abc import Iterator
from itertools import combinations

from whyoom.causes.evidence import Evidence
from whyoom.causes.finding import Finding, describe, filling_line, made_at
from whyoom.ledger.claims import Held
from whyoom.ledger.process import Process
from whyoom.record.events import Block, Queue
from whyoom.units import counted, format_size

ENOUGH_BATCHES = 4  # two workers at the default depth, which nobody would call wasteful
LEAN_BATCHES = 2
_LOADER = "torch/utils/data/"
_STAGES = {
    "prefetch": (
        "`prefetch`",
        "give it `tf.data.AUTOTUNE` or 2: after `batch`, it counts batches; or run with `--remedy loader-budget`",
    ),
    "shuffle": ("The buffer of `shuffle`", "shuffle the file names or indices, and decode afterwards"),
    "cache": ("`cache`", "cache before decoding, or give `cache` a file name"),
    "records": ("ImageRecordIter's queue", 'pass `dtype="uint8"` and convert each batch in the step'),
}


def find(evidence: Evidence) -> Iterator[Finding]:
    yield from _queues(evidence)
    for part in evidence.moment.parts:
        for queue, blocks in part.queued:
            yield from _native_queue(part.process, queue, blocks)
    for held in evidence.held:
        if held.holding.role == "array" and held.holding.length and _is_inside_a_loader(held) and _turns_over(held):
            yield Finding(
                "loader-buffers",
                f"`{held.holding.holder}` buffers decoded samples inside the data loader.",
                held.size,
                [f"samples of {format_size(held.size / (len(held.blocks) or 1))} pass through it{made_at(held)}"],
                "shuffle the keys and decode afterwards, or make the buffer smaller",
                where=filling_line(held),
                holder=held.holding.holder,
                held_by=describe(held.holding),
                explains=[held],
            )


def _is_inside_a_loader(held: Held) -> bool:
    """Whether the holder is a variable of a function that a loader had called, unlike a replay buffer."""
    stack = held.process.stack(held.site)
    depth = max((index for index, place in enumerate(stack) if _LOADER in place.file), default=0)
    return any(f"{place.function}()" in describe(held.holding) for place in stack[:depth])


def _turns_over(held: Held) -> bool:
    """New samples arrive without making it longer, unlike in a cache."""
    history = [holding for _, holding in held.process.history(held.holding)]
    return any(b.last_tick > a.last_tick and b.arrays <= a.arrays for a, b in combinations(history, 2))


def _queues(evidence: Evidence) -> Iterator[Finding]:
    moment = evidence.moment
    running = sorted(
        evidence.loaders(), key=lambda each: -len(each.pids) * each.loader.depth * (each.loader.batch_bytes or 0)
    )
    shared = min(moment.reading.shared, moment.ledger.get("loader", 0))
    for process, loader, pids in running:
        slots = len(pids) * loader.depth
        if slots <= ENOUGH_BATCHES:
            continue
        # Tensors wait in shared memory. Other arrays wait in the workers, to be pickled down a pipe.
        in_workers = sum(part.owners["held"] for part in moment.parts if part.process.pid in pids)
        batch = loader.batch_bytes or shared // slots
        queued = min(shared + in_workers, slots * batch)
        shared = max(0, shared - queued)
        if not batch or queued <= ENOUGH_BATCHES * batch:
            continue
        yield Finding(
            "loader-buffers",
            f"`{loader.holder}` keeps {counted(round(queued / batch), 'batch', 'batches')} waiting in its queue.",
            queued - LEAN_BATCHES * batch,
            [
                f"{counted(len(pids), 'worker')} × prefetch_factor {loader.depth} × {format_size(batch)} a batch",
                "they are made faster than they are used",
            ],
            "lower `num_workers` or `prefetch_factor`, or return a narrower dtype and convert it in the step",
            where=process.place(loader.site),
            holder=loader.holder,
            held_by=f"{loader.holder}, through its workers' queues",
            pool="shm" if evidence.run.ending.ran_out_of == "shm" else None,
        )


def _native_queue(process: Process, queue: Queue, blocks: list[Block]) -> Iterator[Finding]:
    item, size = sum(queue.sizes), sum(block.resident for block in blocks)
    decoding = sum(block.resident for block in blocks if block.size >= 2 * item)
    count = round((size - decoding) / item)
    if count <= ENOUGH_BATCHES or (queue.kind == "records" and queue.dtype == "uint8"):
        return
    stage, fix = _STAGES[queue.kind]
    saving = size - LEAN_BATCHES * item if queue.kind == "prefetch" else size
    facts = [f"{count:,} × {format_size(item)}, in the pipeline's own memory"]
    facts[0] += f", and {format_size(decoding)} more for decoding" * bool(decoding)
    if queue.kind == "records":
        saving = size * 3 // 4
        fix += f", which should save about {format_size(saving)}; the queue also shrinks with the batch size"
        facts.append("`prefetch_buffer` and `preprocess_threads` do not shorten this queue")
    unit = ("element", "elements") if queue.kind in ("shuffle", "cache") else ("batch", "batches")
    yield Finding(
        "loader-buffers",
        f"{stage} keeps {counted(count, *unit)} of decoded data.",
        saving,
        facts,
        fix,
        where=process.place(queue.site),
        certainty="likely" if queue.kind == "cache" else "measured",  # a cache may be worth its room
    )
