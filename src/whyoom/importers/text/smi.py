"""What nvidia-smi prints: its table in every generation, MIG devices, CSV and `-q`."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from whyoom.base.units import MIB
from whyoom.importers.text.paste import Paste

CUES = ("nvidia-smi", "mib /", "process name", "memory.used", "memory.total", "fb memory usage")
LONGEST_ROW, MOST_CARDS, MOST_PROCESSES = 400, 256, 1024

_USE = r"(\d{1,7}) ?Mi?B */ *(\d{1,7}) ?Mi?B"
_TITLE = re.compile(r"\|? *(\d{1,2}) +(\S.*?) +(?:On|Off|WDDM|TCC|MCDM) *\|? +[\dA-Fa-f]{4,8}:")
_MEMORY = re.compile(rf"{_USE} *\|? *(?:(\d{{1,3}}) ?%)?")
_SLICE = re.compile(rf"\|? *(\d{{1,2}}) +(\d{{1,2}}) +\d{{1,2}} +(\d{{1,2}}) *\| *{_USE}")
_PROCESS = re.compile(
    r"\|? *(\d{1,2}) +(?:(N/A|\d{1,2}) +(?:N/A|\d{1,2}) +)?(\d{1,8}) +(?:([CGM](?:\+[CGM])*) +)?"
    r"(\S.*?) +(?:(\d{1,7}) ?Mi?B|N/A) *\|?$"
)
_HEADER = re.compile(r'(?i)(memory\.(used|total|free)|used(_gpu)?_memory)( \[MiB\])?"? *([,;\t]|$)')
_GPUSTAT = re.compile(r"\[(\d{1,2})\] ([^|]+?) *\|[^|]*?(\d{1,3}) ?%[^|]*\| *(\d{1,7}) */ *(\d{1,7}) ?MB")


class ListedProcess(NamedTuple):
    pid: int
    name: str
    size: int | None  # None for N/A
    computes: bool  # or else it draws the desktop


@dataclass
class Card:
    index: int
    product: str | None = None
    used: int | None = None
    total: int | None = None
    busy: int | None = None  # per cent
    instance: str | None = None  # the id of a MIG device's GPU instance
    part: int | None = None  # and its number on that card
    processes: list[ListedProcess] | None = None  # None where no processes were asked for, or the driver cannot tell
    bus: str = field(default="", repr=False)

    def add(self, process: ListedProcess) -> None:
        if self.processes is None:
            self.processes = []
        if len(self.processes) < MOST_PROCESSES:
            self.processes.append(process)

    @property
    def name(self) -> str:
        return f"cuda:{self.index}" + ("" if self.part is None else f"/mig{self.part}")


def cards_in(paste: Paste) -> list[Card]:
    """Where the text has several readings, the fullest."""
    if not any(word in paste.dense for word in ("mib", "mb/", "mb|", "memory.")):
        return []
    lines = [line.text for line in paste.lines if len(line.text) < LONGEST_ROW]
    rows = [" ".join(line.split()) for line in lines]
    readings = [*_tables(rows), *_csv(lines), _query(rows)[:MOST_CARDS]]
    return max(reversed(readings), key=lambda cards: (sum(card.used or 0 for card in cards), len(cards)))


def _tables(rows: list[str]) -> Iterator[list[Card]]:
    cards: list[Card] = []
    title: Card | None = None
    listing = False
    for row in rows:
        card = None
        if found := _SLICE.match(row):
            card = Card(int(found[1]), None, int(found[4]) * MIB, int(found[5]) * MIB, None, found[2], int(found[3]))
            card.product = next((each.product for each in cards if each.index == card.index), None)
            cards = [each for each in cards if each.index != card.index or each.part is not None]
        elif found := _TITLE.match(row):
            title = Card(int(found[1]), found[2].rstrip(". "))
        elif found := _GPUSTAT.match(row):
            card = Card(int(found[1]), found[2], int(found[4]) * MIB, int(found[5]) * MIB, int(found[3]))
        elif (found := _MEMORY.search(row)) and (title or re.search(r"\d+C|\d+W|\bP\d", row)):
            card = title or Card(len(cards))
            card.used, card.total = int(found[1]) * MIB, int(found[2]) * MIB
            card.busy = int(found[3]) if found[3] else None
        elif "process name" in row.lower():
            listing = True
            for each in cards:
                each.processes = []
        elif listing and "Not Supported" in row:
            for each in cards:
                each.processes = each.processes or None
        elif listing and (found := _PROCESS.match(row)):
            _add_process(cards, found)
        if card:
            if any(each.name == card.name for each in cards) or listing:
                yield cards
                cards = []
            cards.append(card)
            title, listing = None, False
    yield cards


def _add_process(cards: list[Card], found: re.Match[str]) -> None:
    index, instance, pid, kind, name, size = found.groups()
    card = next((each for each in cards if each.index == int(index) and each.instance in (None, instance)), None)
    if card is None:  # only the list of processes was pasted
        card = Card(int(index))
        cards.append(card)
    card.add(ListedProcess(int(pid), name, int(size) * MIB if size else None, kind is None or "G" not in kind))


def _csv(rows: list[str]) -> Iterator[list[Card]]:
    """With `--loop` each card has many rows, and its highest stands."""
    cards: dict[int, Card] = {}
    processes: list[dict[str, str]] = []
    for record, position in _records(rows):
        if len(cards) == MOST_CARDS:
            break
        if "pid" in record:
            processes.append(record)
            continue
        used, total, free = (_mebibytes(record.get(f"memory.{name}")) for name in ("used", "total", "free"))
        if used is None and total is not None and free is not None:
            used = total - free
        if total is None and used is not None and free is not None:
            total = used + free
        bus = record.get("uuid") or record.get("pci.bus_id") or ""
        known = next(
            (card.index for card in cards.values() if bus and card.bus == bus), len(cards) if bus else position
        )
        index, busy = _number(record.get("index")), _number(record.get("utilization.gpu"))
        card = Card(known if index is None else index, record.get("name"), used, total, busy, bus=bus)
        if (used, total) != (None, None) and (used or 0) >= (cards.get(card.index, card).used or 0):
            cards[card.index] = card
    for record in processes[:MOST_PROCESSES]:
        bus = record.get("gpu_uuid") or record.get("gpu_bus_id") or ""
        on = next((card for card in cards.values() if card.bus == bus or (len(cards) == 1 and not card.bus)), None)
        on = on or cards.setdefault(len(cards), Card(len(cards), bus=bus))
        size = _mebibytes(record.get("used_gpu_memory") or record.get("used_memory"))
        name = record.get("process_name") or record.get("name") or ""
        on.add(ListedProcess(_number(record["pid"]) or 0, name, size, True))
    yield list(cards.values())


def _records(rows: list[str]) -> Iterator[tuple[dict[str, str], int]]:
    """Each row by its header's names, with the card that it must be of if it names none."""
    header: list[str] = []
    position = 0
    for row in rows:
        if _HEADER.search(row) and "=" not in row:
            delimiter = max(",;\t", key=row.count)  # it may have been through a spreadsheet
            header, position = [cell.split(" [")[0].lower() for cell in _cells(row, delimiter)], 0
        elif header and len(cells := _cells(row, delimiter)) == len(header):
            record = dict(zip(header, cells, strict=True))
            yield record, 0 if "timestamp" in record else position
            position += 1
        else:
            header = []


def _cells(row: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([row], delimiter=delimiter, skipinitialspace=True))]


def _query(rows: list[str]) -> list[Card]:
    cards: list[Card] = []
    product = None
    for position, row in enumerate(rows):
        if row.startswith("Product Name :"):
            product = row.partition(": ")[2]
        elif row == "FB Memory Usage":
            section = takewhile(lambda each: " : " in each, rows[position + 1 : position + 5])
            sizes = {name: _mebibytes(value) for name, _, value in (each.partition(" : ") for each in section)}
            cards.append(Card(len(cards), product, sizes.get("Used"), sizes.get("Total")))
    return [card for card in cards if card.total]


def _number(text: str | None) -> int | None:
    found = re.fullmatch(r"([0-9]{1,9})(\.0+)? ?(MiB|%)?", text or "")
    return int(found[1]) if found else None


def _mebibytes(text: str | None) -> int | None:
    number = _number(text)
    return None if number is None else number * MIB
