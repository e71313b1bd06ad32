"""The tables of sentences, held against the code that names their rows. Many rows are in no recording."""

import ast
from pathlib import Path

import pytest

import whyoom.diagnose
from whyoom.cures.patches import RULES
from whyoom.diagnose.causes import CAUSES
from whyoom.report import wording

LEVERS = {**wording.table("changes")["advice"], **wording.table("changes")["options"]}


def templates(form):
    yield from (form.summary, form.held_by, form.suspected, *(form.evidence or ()))
    for other in form.forms.values():
        yield from templates(other)


def test_every_lever_that_is_named_has_a_sentence_and_every_sentence_a_use():
    files = Path(whyoom.diagnose.__file__).parent.rglob("*.py")
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text()))]
    calls = [node for node in nodes if isinstance(node, ast.Call) and node.args]
    makers = [call.args[0] for call in calls if ast.unparse(call.func) in ("Change", "demand.option")]
    named = {maker.value for maker in makers if isinstance(maker, ast.Constant)}

    assert len(named) > 50
    assert {*named, *RULES} - set(LEVERS) == set()
    assert set(LEVERS) - {node.value for node in nodes if isinstance(node, ast.Constant)} == set()


@pytest.mark.parametrize("cause", CAUSES.values(), ids=CAUSES)
def test_every_cause_has_sentences_that_compile(cause):
    sentences = list(filter(None, templates(wording.forms(cause.kind)[cause.name])))

    assert sentences
    for sentence in sentences:
        wording.ENVIRONMENT.from_string(sentence)


@pytest.mark.parametrize("sentences", [LEVERS, wording.table("remarks")["phrases"]], ids=["changes", "remarks"])
def test_the_other_sentences_compile(sentences):
    assert all(wording.ENVIRONMENT.from_string(sentence) for sentence in sentences.values())
