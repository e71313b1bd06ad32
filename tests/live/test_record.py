"""The record: bounded, versioned, readable when damaged, and free of secrets."""

import json
import random
import shutil

import pytest
from bench import JOBS, Bench

from whyoom.base.errors import WhyoomError
from whyoom.ledger.run import Run
from whyoom.observe.supervisor import folder
from whyoom.record import journal, reader
from whyoom.report.build.run import build


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("recorded"))
    result = bench.run("--out", "out", JOBS / "faulty" / "closure_collects.py")
    return next((bench.folder / "out").iterdir()), result


@pytest.fixture
def recorded(original, tmp_path):
    return shutil.copytree(original[0], tmp_path / "copy")


def test_explain_gives_the_report_that_run_gave(bench, original, recorded):
    explained = bench.explain(recorded)

    assert {**explained.report, "recording": None} == {**original[1].report, "recording": None}
    assert "seen.append(" in explained.stdout


def test_a_recording_cut_off_anywhere_still_opens(original, tmp_path):
    for seed in range(12):
        choices, run = random.Random(seed), shutil.copytree(original[0], tmp_path / str(seed))
        for file in sorted(run.iterdir()):
            data = file.read_bytes()
            file.write_bytes(data[: choices.randint(data.index(b"\n", data.index(b"\n") + 1), len(data))])
        recording = reader.read(run)
        (host,) = build(Run(recording), "").pools

        assert recording.damaged_lines == 0
        assert sum(host.ledger.values()) == (host.peak_bytes or 0)


def test_a_damaged_line_is_skipped_and_reported(bench, recorded, said):
    with next(recorded.glob("*.probe.head.jsonl")).open("ab") as file:
        file.write(b'\xff\x00 {"type": "look"\n')
    result = bench.explain(recorded)

    assert result.causes == ["outputs-piled-up"]
    said(result.report["notes"][0])


def test_a_newer_format_is_refused_with_advice(recorded, said):
    head = next(recorded.glob("*.supervisor.head.jsonl"))
    head.write_text(head.read_text().replace('"format":1', '"format":2'))

    with pytest.raises(WhyoomError) as refusal:
        reader.read(recorded)
    said(str(refusal.value).replace(recorded.name, "RUN"))


def test_a_journal_keeps_the_start_the_peak_and_the_end_within_its_size(tmp_path):
    writer = journal.Journal(str(tmp_path), "probe", 1)
    for number in range(3000):
        writer.write(journal.encode({"number": number, "padding": "x" * 10_000}), "peak" if number == 1500 else "tail")
    numbers = {json.loads(line).get("number") for file in tmp_path.iterdir() for line in file.read_text().splitlines()}

    assert {0, 1500, 2999} <= numbers
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < journal.START_BYTES + 2.1 * journal.SEGMENT_BYTES


def test_the_probes_encoder_writes_json():
    value = {"text": 'a"\\\n\x1bé', "numbers": [1, -2.5, True, None], "nested": {"shape": []}}
    assert json.loads(journal.encode(value)) == value


def test_pruning_drops_the_smallest_ended_processes(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "MOST_BYTES", 300)
    for name in ("1-1.supervisor", "2-1.tap", "3-1.tap", "3-1.probe", "4-1.tap", "5-1.tap"):
        (tmp_path / f"{name}.head.jsonl").write_bytes(bytes(100))

    assert folder.prune(tmp_path, alive={2}, largest_shares={2: 1, 3: 5, 4: 900, 5: 50})
    assert sorted(file.name[0] for file in tmp_path.iterdir()) == ["1", "2", "4", "5"]
