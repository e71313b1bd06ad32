"""Whether a trial computed what the plain job does."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from whyoom.base.units import counted, listed
from whyoom.experiments.fix.proof.comparison import Comparison, Difference, compare, describe
from whyoom.experiments.fix.proof.results import Origin, Results, Series
from whyoom.report.model.fix import Proof

MOST_NAMED = 3  # of what was left out of a comparison

ON_A_VIRTUAL_CARD = Proof(
    "placeholders", "A virtual card's values are placeholders, so nothing shows whether the losses stay the same."
)


class Spoiled(NamedTuple):
    """The results of a trial that stored nonsense where a patch stores a copy."""

    holder: str
    results: Results


def prove(plain: Results, cured: Results, plain_again: Callable[[], Results], spoiled: Iterable[Spoiled] = ()) -> Proof:
    """`plain_again` and `spoiled` each cost trials, so they are asked for only when the answer depends on them."""
    comparison = compare(plain, cured)
    noise: list[Difference] = []
    if comparison.differences:  # runs that agree show by themselves that the job repeats
        noise = compare(plain, plain_again()).differences
        comparison = compare(plain, cured, _series_of(noise))

    unsteady = [each for each in noise if each.is_in_a_result]
    # A file may differ only by the date in it, which casts no doubt on the rest.
    if comparison.differences and all(each.series.origin is Origin.FILE for each in unsteady):
        return Proof("changed", comparison.differences[0].text)
    witnesses = list(_witnesses(comparison))
    if unsteady or (noise and not witnesses):
        return _not_repeatable((unsteady or noise)[0])
    if plain.cut_short or cured.cut_short:
        return _cut_short(plain, cured, witnesses)
    if not witnesses:
        return Proof(
            "nothing_to_compare",
            "The plain job printed no result, saved none and called no backward pass of PyTorch's, so nothing shows "
            "whether its results stay the same.",
        )

    for holder, results in spoiled:
        if not compare(plain, results, _series_of(noise)).differences:
            return Proof(
                "nothing_to_compare",
                f"What the job keeps in `{holder}` shows in nothing that could be compared, so nothing shows whether "
                "it stays the same.",
            )
        if name := _result_among_costs(plain, cured, results, plain_again):
            return Proof(
                "nothing_to_compare",
                f"The patch changes {describe(name)}. That reads like a time or a size, but may be a result: it "
                f"repeats in plain runs, and moves with the values in `{holder}`.",
            )
    how = "the same, up to rounding" if comparison.rounded else "the same"
    return Proof("same", f"The results are {how}: {listed(witnesses)}.{_left_out(noise)}")


def _result_among_costs(
    plain: Results, cured: Results, spoiled: Results, plain_again: Callable[[], Results]
) -> Series | None:
    """Such as a signal's `peak`. A true time differs between plain runs, and a true size does not depend on values."""
    for name, numbers in plain.costs.items():
        has_moved_twice = numbers != cured.costs.get(name) != spoiled.costs.get(name)
        if has_moved_twice and numbers == plain_again().costs.get(name):
            return name
    return None


def _series_of(differences: list[Difference]) -> set[Series]:
    return {each.series for each in differences}


def _witnesses(comparison: Comparison) -> Iterator[str]:
    if comparison.losses:
        yield f"{counted(comparison.losses, 'loss', 'losses')} passed to backward"
    if comparison.printed:
        yield counted(comparison.printed, "printed number")
    if comparison.files:
        yield counted(len(comparison.files), "saved file")


def _not_repeatable(difference: Difference) -> Proof:
    return Proof(
        "not_repeatable",
        f"Two plain runs with the same seeds differ ({difference.text}), so nothing shows whether the results stay "
        "the same. The job may use the clock, a generator that whyoom cannot seed, or kernels that are not "
        "deterministic.",
    )


def _cut_short(plain: Results, cured: Results, witnesses: list[str]) -> Proof:
    reason = f"The plain job {plain.cut_short}" if plain.cut_short else f"The cured job {cured.cut_short}"
    summary = f"{reason}, so nothing shows whether its results stay the same to the end."
    if witnesses:
        summary += f" Until then they agree: {listed(witnesses)}."
    return Proof("cut_short", summary)


def _left_out(noise: list[Difference]) -> str:
    if not noise:
        return ""
    names = list(dict.fromkeys(describe(each.series) for each in noise))
    if len(names) > MOST_NAMED:
        names[MOST_NAMED:] = [f"{len(names) - MOST_NAMED:,} more"]
    return f" Left out, since two plain runs differ there too: {listed(names)}."
