"""Every message reads the same behind a prefix, within a collector's records, and with a locale's numbers."""

import csv
import io
import json
import re

import pytest
from messages import GIB, KIB, MIB, WORDINGS, explain, smi, torch, traceback

from whyoom.importers.text.numbers import size_of

FRAMES = traceback(
    ("train.py", 46, "<module>", "loss.backward()"),
    ("/usr/lib/python3.11/site-packages/torch/_tensor.py", 581, "backward", "torch.autograd.backward("),
)
TEXTS = [FRAMES + message for message, _, _ in WORDINGS.values()] + [smi([9600, 90], [(0, 10, 9000), (1, 11, 80)])]
PREFIXES = [
    "[pod/train-7d9f8-abcde/trainer]",
    "[pod/train-0/main] 2031-05-06T10:00:{second:02}.123456789Z",
    "May 01 10:00:{second:02} gpu01 python[12345]:",
    "Mai  1 10:00:{second:02} gpu01 train.sh[7]:",
    "2031-05-06T10:00:{second:02}+0200 gpu01 python3[88]:",
    "2031-05-06T10:00:{second:02}.123000+00:00 job/algo-1-1714557600",
    "2031-05-06 10:00:{second:02}.120 | ERROR    | __main__:write:31 -",
    "2031-05-06 10:00:{second:02} | INFO | stderr |",
    "2031-05-06 10:00:{second:02},120 - trainer - INFO -",
    "(EngineCore pid=41) ERROR 05-01 10:00:{second:02} [core.py:387]",
    "[10:00:{second:02}]",
    "trainer-1  |",
    "trainer  |",
    "gpu-node-01:",
]


def behind(prefix, text):
    return "".join(f"{prefix.format(second=at % 60)} {line}\n" for at, line in enumerate(text.splitlines()))


def as_records(record):
    return lambda text: "".join(json.dumps(record(line)) + "\n" for line in text.splitlines())


def as_events(text):
    events = [{"timestamp": 1714557600000, "message": line, "ingestionTime": 1} for line in text.splitlines()]
    return json.dumps({"events": events}, indent=4)


def as_csv(text):
    table = io.StringIO()
    csv.writer(table).writerows([("timestamp", "message"), *((1714557600000, line) for line in text.splitlines())])
    return table.getvalue()


RECORDS = {
    "cloudwatch": as_records(lambda line: {"timestamp": 1714557600000, "message": line}),
    "fluent bit": as_records(lambda line: {"log": line + "\n", "stream": "stderr", "container_id": "ab" * 32}),
    "journald": as_records(lambda line: {"_PID": "7", "MESSAGE": line, "_CMDLINE": "python train.py"}),
    "a logger within docker": as_records(lambda line: {"log": json.dumps({"level": "error", "msg": line})}),
    "one record": lambda text: json.dumps({"text": "failed", "record": {"exception": {"value": text}}}),
    "one list": lambda text: json.dumps([{"textPayload": line} for line in text.splitlines()]),
    "behind a prefix": lambda text: behind("[pod/a/b]", as_records(lambda line: {"msg": line})(text)),
    "on many lines": as_events,
    "csv": as_csv,
}


def answer(text):
    report = explain(text)
    return report["outcome"], report["pools"], report["findings"], report["reading"]["where"]


@pytest.mark.parametrize("prefix", PREFIXES)
def test_behind_a_prefix(prefix):
    for text in TEXTS:
        assert answer(behind(prefix, text)) == answer(text)


@pytest.mark.parametrize("prefix", ["<host7/job 12> t={second}.5 =>", "I0506 10:00:{second:02}.5 77 run.py:9]"])
def test_an_unknown_prefix_is_learned_from_the_traceback(prefix):
    text = FRAMES + torch()
    dressed = behind(f"{prefix} [rank3]:", text)

    assert answer(dressed) == answer(text)
    assert explain(dressed)["reading"]["rank"] == 3


@pytest.mark.parametrize("form", RECORDS)
def test_within_records(form):
    for text in TEXTS:
        assert answer(RECORDS[form](text)) == answer(text)


@pytest.mark.parametrize("writer", ["[pod/{}/main]", "{}  |", "{}:", "May 01 10:00:00 gpu01 {}[7]:"])
def test_another_writers_lines_are_no_part_of_the_traceback(writer):
    text = FRAMES + torch()
    mixed = "".join(f"{writer.format('job')} {line}\n{writer.format('proxy')} GET /\n" for line in text.splitlines())

    assert answer(mixed) == answer(text)


@pytest.mark.parametrize("field", [{"state": {"why": "OOMKilled"}}, {"type": "MemoryError"}, {"err": "std::bad_alloc"}])
def test_a_field_that_tells_by_its_value_is_read(field):
    assert explain(json.dumps({"message": "the job has ended", **field}))["outcome"]["ran_out_of"] == "host"


def test_an_error_without_a_prefix_keeps_the_frames_that_have_one():
    assert answer(behind("(Worker pid=12)", FRAMES) + torch()) == answer(FRAMES + torch())


@pytest.mark.parametrize(("thousands", "point"), [(",", "."), (".", ","), ("\u202f", ","), ("'", ".")])
def test_in_a_locale(thousands, point):
    def local(size):
        whole, _, fraction = size[0].partition(".")
        return f"{int(whole):,}".replace(",", thousands) + (point + fraction if fraction else "")

    for text in TEXTS[:-1]:
        dressed = re.sub(r"(?<![\w.,])\d+(\.\d+)?(?=%| ?([KMGTkmg]i?[Bb]|bytes)\b)", local, text)
        assert answer(dressed) == answer(text)


@pytest.mark.parametrize(
    ("text", "message", "size"),
    [
        ("1.024,50mib", "", 1024.5 * MIB),
        ("1,23,456kb", "", 123456 * KIB),
        ("1.024bytes", "", 1024),
        ("0,125gib", "", GIB / 8),
        ("16,384mib", "", 16 * GIB),
        ("1.500gib", "", 1.5 * GIB),
        ("1.500mib", "of7,50gib", 1500 * MIB),
        ("1,500gib", "of7,50gib", 1.5 * GIB),
        ("1,500gib", "", None),
        ("1,024mib", "ongpu0,16gib", GIB),
        ("\u0663\u066b\u0665gib", "", 3.5 * GIB),
    ],
)
def test_a_size_is_read_by_its_marks_or_left_unknown(text, message, size):
    assert size_of(text, message) == size
