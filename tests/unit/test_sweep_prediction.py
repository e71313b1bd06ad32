"""The search of `sweep --largest` where trials have loads, on families of curves, beside one that has none."""

import random
import statistics

import pytest

from whyoom.experiments.sweep.search import EXACT_UP_TO, TOLERANCE, Verdict, best, next_to_try

PROMPTS, BATCHES = range(1024, 131073), range(1, 65)


def search(values, load_of, knows=lambda load: True):
    """The answer, the trials' verdicts by value, and their number. A load of None is a crash."""
    tried, loads = {}, {}
    while (index := next_to_try(values, tried, loads)) is not None:
        assert index not in tried
        load = load_of(values[index])
        tried[index] = Verdict.UNKNOWN if load is None else Verdict.FITS if load <= 1 else Verdict.TOO_LARGE
        if load is not None and knows(load):
            loads[index] = load
    found = None if best(tried) is None else values[best(tried)]
    return found, {values[index]: verdict for index, verdict in tried.items()}, len(tried)


def curve(chance, limit, squared=0.0):
    """It reaches 1 at `limit`, with that share of its growth in the square."""
    fixed = chance.uniform(0.05, 0.8)
    return lambda value: fixed + (1 - fixed) * ((1 - squared) * value / limit + squared * (value / limit) ** 2)


def linear(chance, limit):
    return curve(chance, limit)


def quadratic(chance, limit):
    return curve(chance, limit, chance.uniform(0.1, 1))


def noisy(chance, limit):
    smooth, seed = curve(chance, limit, chance.choice([0, 0.5])), chance.random()
    return lambda value: smooth(value) * random.Random(seed + value).uniform(0.98, 1.02)


def stepped(chance, limit):
    smooth, width = curve(chance, limit), max(1, int(limit / chance.uniform(2, 30)))
    return lambda value: smooth(-(-value // width) * width)


def cliff(chance, limit):
    low, high = chance.uniform(0.3, 0.99), chance.uniform(1.01, 9)
    return lambda value: low if value <= limit else high


def valley(chance, limit):
    smooth, steepness = curve(chance, limit), chance.uniform(1, 50)
    return lambda value: max(smooth(value), 1 + steepness * (1 - value / (limit * 0.4)))


def two_ways(chance, limit):
    """The job takes a leaner way above some size, so what fits lies in two stretches."""
    lean, greedy = curve(chance, limit, chance.choice([0, 1])), curve(chance, limit / 8)
    return lambda value: lean(value) if value > limit * 0.4 else greedy(value)


def crashing(chance, limit):
    smooth, multiple = curve(chance, limit), chance.choice([2, 3, 4, 8])
    return lambda value: None if value % multiple else smooth(value)


def cases(family, values, count=60):
    chance = random.Random(1)
    for _ in range(count):
        least = max(values[0] * 3, 24)
        limit = least * (values[-1] * 0.9 / least) ** chance.random()
        yield limit, family(chance, limit)


@pytest.mark.parametrize("family", [linear, quadratic])
def test_a_long_prompt_takes_five_trials_before_the_confirming_one(family):
    for limit, load_of in cases(family, PROMPTS):
        found, _, trials = search(PROMPTS, load_of)

        assert found <= limit <= found * (1 + TOLERANCE)
        assert trials <= 5


@pytest.mark.parametrize("values", [PROMPTS, BATCHES, range(1, 4097)])
@pytest.mark.parametrize("knows", [lambda load: True, lambda load: load <= 1.05], ids=["virtual", "real"])
@pytest.mark.parametrize("family", [linear, quadratic, noisy, stepped, cliff, valley, two_ways, crashing])
def test_any_curve_gets_the_answer_of_halving_in_about_as_many_trials_or_fewer(family, knows, values):
    more = []
    for _, load_of in cases(family, values, 12):
        found, seen, trials = search(values, load_of, knows)
        expected, _, by_halving = search(values, load_of, lambda load: False)
        more.append(trials - by_halving)

        assert seen[found] is Verdict.FITS
        if family is noisy:  # it has many edges, and any is right
            above = min((value for value in seen if value > found), default=found)
            assert above <= max(found + 1, found * (1 + TOLERANCE))
        else:
            assert expected <= (found if found <= EXACT_UP_TO else found * (1 + TOLERANCE))
    assert statistics.mean(more) <= 1.5
    assert max(more) <= 4


def test_nothing_fits_if_the_fixed_part_is_too_large():
    found, seen, trials = search(PROMPTS, lambda value: 1.5 + value / 50_000)

    assert found is None
    assert seen[PROMPTS[0]] is Verdict.TOO_LARGE
    assert trials <= search(PROMPTS, lambda value: 1.5, lambda load: False)[2] + 1
