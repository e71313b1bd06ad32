import pytest
from bench import MIB

from whyoom.base.errors import WhyoomError
from whyoom.observe.remedies import parse_remedies, settings, spelled


def test_a_parameter_is_read_and_spelled_back():
    remedies = parse_remedies(["paced-gc, loader-budget:budget=64MiB"])

    assert remedies == {"paced-gc": {}, "loader-budget": {"budget": 64 * MIB}}
    assert parse_remedies([spelled(*remedy) for remedy in remedies.items()]) == remedies


def test_a_parameter_reaches_the_environment():
    (usual,), (given,) = (settings("malloc-tuning", each, {}) for each in ({}, {"threshold": MIB}))

    assert (usual.value, given.value) == ("65536", str(MIB))


@pytest.mark.parametrize(
    "text", ["paced-gc:budget=1GiB", "bound-queue:size=1GiB", "bound-queue:budget", "bound-queue:budget=lots"]
)
def test_a_bad_parameter_is_refused(text, said):
    with pytest.raises(WhyoomError) as refusal:
        parse_remedies([text])

    said(str(refusal.value))
