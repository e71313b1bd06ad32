"""The rows that take a peak or a failure apart: by line, by module, by segment and by process."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from whyoom.base.units import counted, format_size, joined
from whyoom.ledger.lines import MOST_LINES, Line, Shape, chief_moments, lines_of, whole_need_of
from whyoom.ledger.modules import Module, models_of
from whyoom.ledger.moment import Moment
from whyoom.ledger.run import Run
from whyoom.ledger.segments import Piece, Strip, strips_of
from whyoom.record.shows import Shows
from whyoom.report.build.quoting import places
from whyoom.report.model import Report, Where

MOST_SHAPES, MOST_HOLDERS, MOST_STRIPS, MOST_PROCESSES = 3, 2, 16, 64
LEAST_SHARE = 0.004  # of the moment, for a row; of the widest segment, for a piece of its own

Sources = dict[tuple[str, int], str]


class Row(NamedTuple):
    name: str
    ledger: dict[str, int]
    remark: str = ""
    shapes: tuple[str, ...] = ()
    where: Where | None = None
    children: "tuple[Row, ...]" = ()

    @property
    def size(self) -> int:
        return sum(self.ledger.values())


class Segments(NamedTuple):
    """`shown` are the strips with the most in gaps, each with its pieces' words and with how many are just like it."""

    shown: list[tuple[Strip, list[tuple[Piece, str]], int]]
    number: int
    are_known: bool
    free: int
    request: int | None
    widest: int


class Breakdown(NamedTuple):
    pool: str
    when: str
    lines: list[Row]
    modules: list[Row]
    segments: Segments | None


def sources_in(report: Report, run: Run) -> Sources:
    return run.sources | {(where.file, where.line): where.source for where in places(report) if where.source}


def breakdowns(run: Run, sources: Sources) -> list[Breakdown]:
    found = (each for moment in chief_moments(run) for each in _of_a_pool(run, moment, sources))
    return [each for each in found if each.lines or each.modules or each.segments]


def _of_a_pool(run: Run, moment: Moment, sources: Sources) -> Iterator[Breakdown]:
    refused = run.ending.refused
    segments = _segments(moment, refused.request.size if refused and moment is run.failure else None)
    when = "at its fullest" if moment is run.moment and moment is not run.peak else "at the peak"
    if run.failure is not None and run.failure.pool == moment.pool:
        when = "at the failure"
    if whole := whole_need_of(run, moment):
        yield _breakdown(run, whole, f"with its whole need of {format_size(whole.total)}", sources, None)
        yield Breakdown(moment.pool, when, [], [], segments)
    else:
        yield _breakdown(run, moment, when, sources, segments)


def _breakdown(run: Run, moment: Moment, when: str, sources: Sources, segments: Segments | None) -> Breakdown:
    least, is_a_snapshot = moment.total * LEAST_SHARE, Shows.INFERRED_OWNERS | Shows.RESERVE in run.shows
    lines = lines_of(moment, began_late=is_a_snapshot or run.launch.block)[:MOST_LINES]
    lines = [line for line in lines if line.owners.total() > least]
    unplaced = {
        "older": "from before the trace began" if is_a_snapshot else "from before this block",
        "no stack": "no stack was recorded",
        "library": "no line of yours",
    }
    return Breakdown(
        moment.pool,
        when,
        [_line(line, unplaced.get(line.lacks or "", ""), sources) for line in lines]
        if any(line.place for line in lines)
        else [],
        [*_modules(models_of(moment.main), least)] if moment.main else [],
        segments,
    )


def _line(line: Line, name: str, sources: Sources) -> Row:
    where = Where(line.place.file, line.place.line, sources.get(line.place[:2])) if line.place else None
    holders = ", ".join(f"`{holder}`" for holder, _ in line.holders.most_common(MOST_HOLDERS))
    function = line.place.function if line.place else ""
    remark = joined(f"in {function}()" if function.isidentifier() else "", holders and f"held by {holders}")
    shapes = _shapes(line.counts, line.sizes)
    if example := line.example:
        shapes += (f"the holder's largest is {_shape(example.shape, example.dtype, 0)}",)
    return Row(name, dict(line.owners), remark, shapes, where)


def _shapes(counts: Counter[Shape], sizes: Counter[Shape]) -> tuple[str, ...]:
    shown = [shape for shape, _ in sizes.most_common(MOST_SHAPES)]
    rest = counts.total() - sum(counts[shape] for shape in shown)
    words = (f"{counted(counts[each], 'block' if each[0] is None else 'tensor')} of {_shape(*each)}" for each in shown)
    return (*words, f"{rest:,} more") if rest else tuple(words)


def _shape(shape: tuple[int, ...] | None, dtype: str | None, size: int) -> str:
    return format_size(size) if shape is None else f"{'×'.join(map(str, shape))} {dtype or ''}".strip()


def _modules(modules: list[Module], least: float) -> Iterator[Row]:
    """In the model's own order."""
    rest: Counter[str] = Counter()
    small = [module for module in modules if module.size <= least]
    for module in modules:
        if module.size <= least:
            rest.update(module.ledger)
            continue
        counts: Counter[Shape] = Counter()
        sizes: Counter[Shape] = Counter()
        for block, _ in module.blocks:
            shape = (block.shape, block.dtype or "", block.size if block.shape is None else 0)
            counts[shape], sizes[shape] = counts[shape] + 1, sizes[shape] + block.size
        children = tuple(_modules(module.children, least))
        yield Row(module.name, module.ledger, module.type, _shapes(counts, sizes), children=children)
    if rest and len(small) < len(modules):
        yield Row(counted(len(small), "smaller module"), dict(rest))


def _segments(moment: Moment, request: int | None) -> Segments | None:
    if moment.main is None or not (strips := strips_of(moment.main)):
        return None

    def gaps(strip: Strip) -> int:
        return sum(piece.size for piece in strip.pieces if piece.block is None) if strip.free is None else strip.free

    alike: dict[object, list[Strip]] = {}
    for strip in [*filter(gaps, strips)] or strips:
        alike.setdefault((strip.free, *((piece.size, piece.owner) for piece in strip.pieces)), []).append(strip)
    shown = sorted(alike.values(), key=lambda group: (-sum(map(gaps, group)), -group[0].size))[:MOST_STRIPS]
    widest = max(request or 0, *(group[0].size for group in shown))
    rows = [(group[0], [*_pieces(moment, group[0], widest * LEAST_SHARE)], len(group)) for group in shown]
    return Segments(rows, len(strips), strips[0].free is not None, sum(map(gaps, strips)), request, widest)


def _pieces(moment: Moment, strip: Strip, least: float) -> Iterator[tuple[Piece, str]]:
    """Neighbours that are too thin to see are drawn as one, under the owner of most of it."""
    thin: Counter[str] = Counter()
    for piece in (*strip.pieces, None):
        if thin and (piece is None or piece.size >= least or thin.total() >= least):
            words = ", ".join(f"{_GAPS.get(owner, owner)} {format_size(size)}" for owner, size in thin.most_common())
            yield Piece(thin.total(), thin.most_common(1)[0][0]), words
            thin = Counter()
        if piece and piece.size < least:
            thin[piece.owner] += piece.size
        elif piece:
            yield piece, _describe(moment, piece)


_GAPS = {"cached": "free", "unexplained": "free or small blocks"}


def _describe(moment: Moment, piece: Piece) -> str:
    words, block = f"{format_size(piece.size)} {_GAPS.get(piece.owner, piece.owner)}", piece.block
    if block and block.shape is not None:
        words += f", {_shape(block.shape, block.dtype, block.size)}"
    if block and moment.main and (place := moment.main.process.sites.place(block.site)):
        words += f", made at {place.file.rpartition('/')[2]}:{place.line}"
    return words


def processes(run: Run) -> list[Row]:
    """On the host at its peak or failure, without what they share. Empty if there was only one."""
    moment = run.moment
    if moment is None or len(moment.reading.shares) < 2:
        return []
    workers = {pid: each.holder for process in run.processes for each in process.loaders for pid in each.pids}
    ranks = {process.pid: process.rank.rank for process in run.processes if process.rank and len(process.passes) > 1}
    owners, rows = {part.process.pid: +part.owners for part in moment.parts}, []
    for pid, share in sorted(moment.reading.shares.items(), key=lambda each: -each[1])[:MOST_PROCESSES]:
        ledger = Counter(loader=share) if pid in workers else owners.get(pid, Counter())
        ledger["unexplained"] = share - ledger.total()
        name = "loader's worker" if pid in workers else f"rank {ranks[pid]}" if pid in ranks else "process"
        rows.append(Row(name, dict(ledger), f"pid {pid}"))
    return rows
