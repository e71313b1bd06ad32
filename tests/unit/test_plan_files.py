"""Plans as files: what `fit` writes, what `run --plan` reads, and the short form of modules' paths."""

import random
from pathlib import Path

import pytest

from whyoom.base.errors import WhyoomError
from whyoom.cures import plan
from whyoom.cures.levers.edit import edits_between
from whyoom.experiments.fit import plan_file
from whyoom.record import module_paths
from whyoom.record.plan import Edit, Flag, LossInPieces, Recompute, Remedy
from whyoom.report import wording

CHANGES = [
    Recompute("GPT", tuple(f"stage_{name}.blocks[0:9].mlp" for name in "abcdefgh")),
    LossInPieces("GPT", ("head",), pieces=8),
    Flag(('--name="é, \n    ]', "[\n    x")),
    Remedy("expandable-segments"),
]
WRITTEN = plan_file.content("About it.\nformat = 2", [(change, "A remark\x1b.\n[[change]]") for change in CHANGES])


def read(tmp_path, content):
    (tmp_path / "plan.toml").write_bytes(content)
    return plan.read(tmp_path / "plan.toml")


@pytest.mark.parametrize(
    "content", [WRITTEN, b"\xef\xbb\xbf" + WRITTEN.replace(b"\n", b"\r\n")], ids=["unix", "notepad"]
)
def test_what_is_written_is_read(tmp_path, content):
    assert read(tmp_path, content) == CHANGES


def test_a_file_that_was_cut_short_never_gives_a_part_of_the_plan(tmp_path):
    for length in range(len(WRITTEN) - 1):
        with pytest.raises(WhyoomError):
            read(tmp_path, WRITTEN[:length])


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ('lever = "recompte"', "the levers are recompute"),
        ('lever = "recompute"', "missing required field `model`"),
        ('lever = "recompute", model = "A", module = ["b"]', "unknown field `module`"),
        ('lever = "recompute", model = "A", modules = ["b[3:1]"]', "must stand for 1 to"),
        ('lever = "recompute", model = "A", modules = ["b[0:999999999]"]', "must stand for 1 to"),
        ('lever = "recompute", model = "A", modules = ["b[0:2].c[0:2]"]', "one range at most"),
        ('lever = "accumulate", pieces = 0', ">= 2"),
        ('lever = "remedy", name = "magic"', "knows no 'magic'"),
        ('lever = "edit", file = "gone.py", line = 1, old = ["a"], new = []', "cannot be read"),
    ],
)
def test_a_wrong_change_is_named(tmp_path, change, reason):
    with pytest.raises(WhyoomError, match=r"cannot use the plan .*plan\.toml") as error:
        read(tmp_path, f"format = 1\nchange = [{{{change}}}]".encode())
    assert reason in str(error.value)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (WRITTEN.decode().encode("utf-16"), "not UTF-8"),
        (b'{"format": 1}', "not valid TOML"),
        (b"[project]", "none of whyoom's"),
        (b"format = 2\nnew = 1", "upgrade whyoom"),
        (b"#" * 200_000, "larger than"),
    ],
    ids=range(5),
)
def test_a_file_that_is_no_plan_is_refused(tmp_path, content, reason):
    with pytest.raises(WhyoomError, match=reason):
        read(tmp_path, content)


def test_an_edit_follows_its_lines_and_gives_way_once_it_is_made(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file, original, patched = Path(tmp_path, "job.py"), b"a = 1\nb = a\nc = b\n", b"a = 1\nb = a\ndel a\nc = b\n"
    (edit,) = edits_between(file, original, patched)
    assert edit == Edit("job.py", 2, ("b = a",), ("b = a", "del a"))

    file.write_bytes(b"import os\n" + original)
    assert len(plan.ready([edit])) == 1
    file.write_bytes(patched)
    assert plan.ready([edit]) == []
    file.write_bytes(b"a = 1\n")
    with pytest.raises(WhyoomError, match="no longer has"):
        plan.ready([edit])


def test_shortened_paths_stand_for_the_same_modules():
    chance = random.Random(0)
    names = ["0", "1", "2", "10", "007", "blocks", "layer1", "layer2", "mlp"]
    for _ in range(300):
        paths = {".".join(chance.choices(names[: chance.randint(3, 9)], k=chance.randint(1, 3))) for _ in range(12)}
        texts = map(str, module_paths.shortened(sorted(paths)))
        assert sorted(path for text in texts for path in module_paths.parse(text).paths) == sorted(paths)
    assert list(map(str, module_paths.shortened(f"h.{number}.mlp" for number in range(9)))) == ["h[0:9].mlp"]


def test_every_lever_has_its_words():
    words = wording.table("plans")
    assert set(words["summaries"]) == set(words["by-hand"]) == set(plan.LEVERS)
    assert all(wording.ENVIRONMENT.from_string(each) for section in words.values() for each in section.values())
