"""A recording or a plan made by a release opens, whole, in every later one. So those in `released` are never changed.

Format 1's recording is of a job that piles up its outputs until a virtual T4 of 800 MiB is full.
"""

import json
import shutil
from collections import Counter

import msgspec
import pytest
from bench import MIB, ROOT

from whyoom.cures import plan
from whyoom.record import reader
from whyoom.record.events import Holding
from whyoom.record.upgrade import name_holder


@pytest.fixture
def format_1(tmp_path):
    shutil.unpack_archive(ROOT / "tests" / "replay" / "released" / "format-1.tar.xz", tmp_path)
    return next((tmp_path / "format-1").iterdir())


def test_every_event_of_format_1_is_read_with_all_its_fields(format_1):
    written = [json.loads(line) for file in format_1.iterdir() for line in file.read_bytes().splitlines()]
    recording = reader.read(format_1)
    events = [
        event for each in (recording.supervisor, *recording.images) for kind in each.by_type.values() for event in kind
    ]
    known = {
        (event.__struct_config__.tag, field.encode_name) for event in events for field in msgspec.structs.fields(event)
    }

    assert Counter(event.__struct_config__.tag for event in events) == Counter(each["type"] for each in written)
    assert {(each["type"], field) for each in written for field in each if field != "type"} <= known


def test_format_1_gives_the_diagnosis_that_it_gave(bench, format_1):
    result = bench.explain("--html", "page.html", format_1)

    assert (result.outcome["ran_out_of"], result.outcome["steps"]) == ("gpu", 18)
    assert result.gpus["cuda:0"]["peak_bytes"] == 774 * MIB
    assert (result.causes, result.finding["holder"]) == (["outputs-piled-up"], "outputs")
    assert "train.py:12   outputs.append(output.detach())" in result.stdout
    result.assert_accounted_for()


@pytest.mark.parametrize(
    ("chain", "variable", "name"),
    [
        ("losses", "losses", "losses"),
        ('trainer.history["loss"]', "trainer.history", "loss"),
        ("step → kept in collect()", "kept", "kept"),
    ],
)
def test_a_holder_of_format_1_gets_its_variable_from_its_chain(chain, variable, name):
    holding = Holding("array", holder=chain)
    name_holder(holding)

    assert (holding.variable, holding.name) == (variable, name)


def test_a_plan_of_format_1_is_read_with_all_its_fields(tmp_path, monkeypatch):
    file = ROOT / "tests" / "replay" / "released" / "plan-1.toml"
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.py").write_text("losses = []\nlosses.append(loss)\n")
    written, changes = msgspec.toml.decode(file.read_bytes())["change"], plan.read(file)
    written[-2]["file"] = str(tmp_path / "train.py")

    assert json.loads(msgspec.json.encode(changes)) == written
    assert changes[0].paths == ["blocks.0.mlp", "blocks.1.mlp", "layer_1", "layer_2", "stages.3.norm"]
