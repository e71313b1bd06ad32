"""The keys and values of this many tokens, and the work of reading the prompt, do not fit beside the weights.

Generation keeps a key and a value in every layer for each token of each sequence. While it reads the prompt, one
layer's temporaries exist for all those tokens at once.

Evidence: A cache of keys and values is alive as the card overflows, and the weights alone would fit. Or a server has
found less room for its cache than one request takes.

Cure: Prefill in pieces, an offloaded or narrower cache, fewer tokens or fewer sequences.
"""

from collections.abc import Iterator
from dataclasses import replace

from whyoom.diagnose.cause import Cause, Change, Evidence, Figures, Finding, Shows, need
from whyoom.diagnose.evidence import serving
from whyoom.diagnose.evidence.demand import Demand, demand_of, size_of
from whyoom.ledger.run import Run
from whyoom.ledger.settings import Settings, settings_of
from whyoom.libraries.transformers import PREFILL_TOKENS
from whyoom.record.events import Block
from whyoom.record.terms import LOAD

LEAST_SHARE = 0.05  # of what grows with the tokens, for the cache to matter in a job that is not known to generate
LEAST_ROOM = 0.02  # of the card, beside the weights
USABLE = 0.9  # of that room; a cache that is made anew for each token leaves gaps
AFTER_A_MISS = 0.75  # of a count that ran out in its trial
STILL_NEEDED = 0.25  # of the prompt's temporaries when it is read in pieces, for a mask and widened keys
LAYERS_ON_THE_CARD = 2  # of an offloaded cache
CAUSE = Cause(__name__, "need", [Change("shorter-context")])


@CAUSE.given(Shows.HOLDERS)
def find(evidence: Evidence) -> Iterator[Finding]:
    if evidence.run.serving:
        yield from serving.too_long(evidence)
        return
    demand = demand_of(evidence)
    if demand is None or demand.current is None or demand.current.graph:
        return
    _count_what_was_set_aside(demand)
    cache = [block for block in demand.of_the_batch if demand.part.owner_of.get(block.serial) == "kv_cache"]
    settings, room = settings_of(demand.process, "generate"), demand.room - demand.fixed
    shape = max((block.shape or () for block in cache), key=lambda each: max(each[1:-1], default=0), default=())
    if len(shape) < 3 or room < demand.room * LEAST_ROOM:
        return
    if not settings and size_of(cache) < demand.batch_bytes * LEAST_SHARE:
        return
    sequences, tokens = shape[0], shape[-2] if settings else max(shape[1:-1])
    figures = Figures(sequences=sequences, tokens=tokens, cache=size_of(cache), is_whole=demand.whole, room=room)
    figures.work, figures.fixed = demand.batch_bytes - figures.cache, demand.fixed
    figures.beams = settings.number("num_beams") if settings else 0
    fewer = _fewer(evidence.run, demand, figures, settings.number("num_return_sequences") if settings else 1)
    options = [*_in_generate(evidence, demand, settings, cache, tokens), *fewer]
    yield need(figures, options, demand.process.sites.place(demand.current.site))


def _count_what_was_set_aside(demand: Demand) -> None:
    """A cache that is made with the model, at its full length, also grows with the tokens and the sequences."""
    owner_of = demand.part.owner_of
    early = [each for each in demand.part.layout.blocks if each.stage == LOAD and owner_of[each.serial] == "kv_cache"]
    demand.of_the_batch += early
    demand.batch_bytes += size_of(early)


def _in_generate(
    evidence: Evidence, demand: Demand, settings: Settings | None, cache: list[Block], tokens: int
) -> Iterator[Change]:
    """What keeps the results, each by itself and then together."""
    savings: dict[tuple[str, object], int] = {}
    if tokens > 2 * PREFILL_TOKENS and not (settings and settings.number("prefill_chunk_size")):
        work = demand.batch_bytes - size_of(cache)
        savings["prefill_chunk_size", PREFILL_TOKENS] = int(work * (1 - STILL_NEEDED - PREFILL_TOKENS / tokens))
    if settings is None:
        yield from (demand.option("prefill-in-pieces", saving) for saving in savings.values())
        return
    kind, run = settings.text("cache_implementation"), evidence.run
    if "offloaded" not in kind and 2 * size_of(cache) < run.launch.capacity:  # its pages are rounded up
        kept = 2 * LAYERS_ON_THE_CARD * max(block.size for block in cache)
        savings["cache_implementation", "offloaded_static" if kind == "static" else "offloaded"] = size_of(cache) - kept
    alone = [
        demand.option("library-setting", saving, settings=settings, values=dict([setting]))
        for setting, saving in savings.items()
    ]
    yield from alone
    if len(alone) > 1 and not any(option.is_enough for option in alone):
        yield demand.option("library-setting", sum(savings.values()), settings=settings, values=dict(list(savings)))


def _fewer(run: Run, demand: Demand, figures: Figures, samples: int) -> Iterator[Change]:
    share = min(1, figures.room / demand.batch_bytes) * USABLE
    prompts = figures.sequences // max(1, figures.beams, samples)
    if figures.beams > 1 and prompts * share < 1 <= figures.sequences * share:
        fewer = int(figures.sequences * share)
        yield demand.option("fewer-beams", _saving(demand, fewer, figures.sequences), fewer=fewer)
    for lever, count in (("fewer-prompts", prompts), ("fewer-tokens", figures.tokens)):
        if option := _as_tried(run, demand, lever, count, _rounded(count * share)):
            yield option


def _as_tried(run: Run, demand: Demand, lever: str, count: int, fewer: int) -> Change | None:
    """A count that ran out in its trial gives way to a smaller one. The option's target is the limit to try."""
    what = lever.removeprefix("fewer-")
    while (trial := run.shorter.get(f"{what}={fewer}")) and fewer and (trial.ending.ran_out_of or trial.survived):
        fewer = _rounded(fewer * AFTER_A_MISS)
    if not fewer:
        return None
    option = replace(demand.option(lever, _saving(demand, fewer, count), fewer=fewer), targets=(f"{what}={fewer}",))
    has_fitted = trial is not None and trial.ending.status == "finished"
    return replace(option, outlook="tried") if has_fitted else option


def _rounded(count: float) -> int:
    return int(float(f"{int(count):.3g}"))


def _saving(demand: Demand, fewer: int, count: int) -> int:
    return demand.batch_bytes - demand.batch_bytes * fewer // count
