"""Ways to damage a recording, and a way to put one through every renderer. The fuzzers use them too."""

import contextlib
import copy
import io
import json
import re
from typing import get_args
from unittest import mock

import msgspec
from bench import contract
from msgspec import inspect

from whyoom.base.errors import WhyoomError
from whyoom.record.events import AnyEvent
from whyoom.report.build.inputs import Unreadable, load
from whyoom.report.html import document, to_html
from whyoom.report.markdown import to_markdown
from whyoom.report.model import to_json
from whyoom.report.terminal.run import show

NUMBERS = (0, 0, 0, 1, 1, 2, 7, -1, 1 << 20, 1 << 31, 1 << 40, (1 << 63) - 1, 1 << 64, -(1 << 40), 10**400)
TIMES = (0.0, -1.0, 1e-320, 1e9, 1e15, 1e308, -1e308)
TEXTS = ("", " ", "x", "0", "`", "[/b]", "{0}", "a.b[", "\x00\x1b[2J\n", "<string>", "é" * 300)
WORDS = ("", "jax", "torch", "float32", "float64", "R", "PyTorch", "XLA", "held", "t4", "paced-gc")
EVENTS = {each.tag: each for each in inspect.multi_type_info(get_args(AnyEvent))}


def explain(path):
    """The JSON report, once every other form has been made too; or the line with which whyoom refuses.

    The refusal of last resort is a fault, and is raised.
    """
    try:
        report, run = load(path, drawn=True)
    except Unreadable:
        raise
    except WhyoomError as error:
        return str(error)
    show(report, io.TextIOWrapper(io.BytesIO(), encoding="utf-8"), more=False)
    to_markdown(report)
    with mock.patch.object(document, "_plotly", str):  # packing it takes longer than all the rest
        to_html(report, run)
    return json.loads(to_json(report))


def is_sound(answer):
    """Whether that is a refusal in one line, or a report that keeps the contract."""
    return len(answer.splitlines()) == 1 if isinstance(answer, str) else contract().is_valid(answer)


def files_of(folder):
    """The lines of each file, by its path from the folder."""
    return {file.relative_to(folder): file.read_bytes().splitlines() for file in sorted(folder.rglob("*.jsonl"))}


def write(files, folder):
    for name, lines in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"".join(line + b"\n" for line in lines))
    return folder


def _some_lines(files, choices):
    """Of one type of event: one, all, or all in a file. A rare type is as likely as a common one."""
    by_type = {}
    for name, lines in files.items():
        for index, line in enumerate(lines):
            by_type.setdefault(line[:24].partition(b",")[0], []).append((name, index))
    found = choices.choice(list(by_type.values())) if by_type else []
    one = choices.choices(found) if found else []
    return choices.choice([one, found, found, [each for each in found if each[0] == one[0][0]]])


def _other(value, choices):
    """A function that gives something else in the place of such a value."""
    if isinstance(value, bool):
        return lambda old: not old
    if isinstance(value, int | float) and choices.random() < 0.3:
        factor = choices.choice((0.001, 0.5, 2, 1000))
        return lambda old: type(old)(old * factor)
    if isinstance(value, list) and choices.random() < 0.6:
        return choices.choice([lambda old: old[::-1], lambda old: old[:1], lambda old: old[1:], lambda old: old * 2])
    like = {int: NUMBERS, float: TIMES, str: TEXTS, list: [[]], dict: [{}]}.get(type(value), NUMBERS)
    new = None if choices.random() < 0.05 else choices.choice(like)
    return lambda old: copy.copy(new)


def _way_into(value, choices):
    """The keys down to some part of it, and that part. A key of None stands for every item of a list."""
    if not isinstance(value, dict | list) or not value:
        return [], value
    key = choices.choice(list(value) if isinstance(value, dict) else range(len(value)))
    way, part = ([], value[key]) if choices.random() < 0.15 else _way_into(value[key], choices)
    is_any = isinstance(value, list) and isinstance(value[key], dict | list) and choices.random() < 0.7
    return [None if is_any else key, *way], part


def _change(value, way, other):
    """Without `other`, the part is dropped."""
    key, *rest = way
    for each in reversed(range(len(value))) if key is None else [key]:
        with contextlib.suppress(LookupError, TypeError, ValueError, OverflowError):  # not all events have that part
            if rest:
                _change(value[each], rest, other)
            elif other:
                value[each] = other(value[each])
            else:
                del value[each]


def change_a_field(files, choices):
    events = {}
    for name, index in _some_lines(files, choices):
        with contextlib.suppress(ValueError):
            events[name, index] = json.loads(files[name][index])
    way, part = _way_into(choices.choice([*events.values()] or [None]), choices)
    other = _other(part, choices) if choices.random() < 0.9 else None
    for (name, index), event in events.items() if way else ():
        _change(event, way, other)
        files[name][index] = json.dumps(event, separators=(",", ":")).encode()


def _invented(kind, choices, now):
    """A value of that type, with figures that a job might have."""
    match kind:
        case inspect.StructType(array_like=True):
            return [_invented(field.type, choices, now) for field in kind.fields]
        case inspect.StructType():
            fields = [field for field in kind.fields if field.required or choices.random() < 0.5]
            return {field.name: _invented(field.type, choices, now) for field in fields}
        case inspect.UnionType():
            return _invented(choices.choice(kind.types), choices, now)
        case inspect.ListType() | inspect.VarTupleType():
            return [_invented(kind.item_type, choices, now) for _ in range(choices.randrange(4))]
        case inspect.TupleType():
            return [_invented(item, choices, now) for item in kind.item_types]
        case inspect.DictType():
            return {_invented(kind.key_type, choices, now): _invented(kind.value_type, choices, now)}
        case inspect.LiteralType():
            return choices.choice(kind.values)
        case inspect.IntType():
            return choices.choice([0, 0, 1, choices.randrange(8), 1 << choices.randrange(36)])
        case inspect.FloatType():
            return now + choices.choice([0, choices.uniform(0, 5)])
        case inspect.BoolType():
            return choices.random() < 0.5
        case inspect.StrType():
            return choices.choice(WORDS)
    return None


def _start_of(files):
    found = (re.search(rb'"time":(\d{1,9})', line) for lines in files.values() for line in lines[:4])
    return min((float(time[1]) for time in found if time), default=0.0)


def add_events(files, choices):
    """Of any type, so also of those that only other frameworks and machines give."""
    now, name = _start_of(files), choices.choice(list(files))
    tags = [tag for tag in EVENTS if tag not in ("header", "launch")]
    for tag in choices.choices(tags, k=choices.choice((1, 10, 100))):
        files[name].append(msgspec.json.encode({"type": tag, **_invented(EVENTS[tag], choices, now)}))


def add_a_field(files, choices):
    """One that was left at its default is not in the line for `change_a_field` to find."""
    field = None
    for name, index in _some_lines(files, choices):
        with contextlib.suppress(ValueError, LookupError, TypeError):
            event = json.loads(files[name][index])
            if field is None:
                chosen = choices.choice([each for each in EVENTS[event["type"]].fields if not each.required])
                field = {chosen.name: _invented(chosen.type, choices, _start_of(files))}
            files[name][index] = json.dumps(event | field, separators=(",", ":")).encode()


def drop_lines(files, choices):
    for name, index in reversed(_some_lines(files, choices)):
        del files[name][index]


def copy_lines(files, choices):
    """To their own file, or to another."""
    other = choices.choice([None, *files])
    for name, index in _some_lines(files, choices):
        files[other or name].append(files[name][index])


def cut_a_file(files, choices):
    name = choices.choice(list(files))
    data = b"\n".join(files[name])
    files[name] = data[: choices.randint(0, len(data))].splitlines()


def drop_a_file(files, choices):
    if len(files) > 1:
        del files[choices.choice(list(files))]


def copy_a_file(files, choices):
    """As another process's or image's, or as part of another node's run."""
    name = choices.choice(list(files))
    pid, rest = name.name.split("-", 1)
    renamed = choices.choice([f"1-{rest}", f"{pid}-1{rest}", f"{pid}-0.{rest.partition('.')[2]}"])
    folder = choices.choice([name.parent, name.parent, name.parent.with_name("other")])
    files[folder / renamed] = list(files[name])


def flip_bits(files, choices):
    for name, index in _some_lines(files, choices):
        if line := bytearray(files[name][index]):
            line[choices.randrange(len(line))] ^= 1 << choices.randrange(8)
            files[name][index] = bytes(line)


STRUCTURAL = (
    *[change_a_field] * 12,
    *[add_events, add_a_field, drop_lines] * 4,
    copy_lines,
    drop_a_file,
    copy_a_file,
)
HARMS = (*STRUCTURAL, cut_a_file, flip_bits)
