"""From a snapshot's bytes to a recording: decode, check, replay, find the steps, infer owners, and write events."""

import gc
import json
from pathlib import Path
from typing import BinaryIO

import msgspec

from whyoom.base.units import MIB, format_size
from whyoom.importers.snapshot.contents import devices_in
from whyoom.importers.snapshot.events import events_of
from whyoom.importers.snapshot.formats import HEAD, format_of
from whyoom.importers.snapshot.unpickling import unpickle
from whyoom.importers.stacks import Unreadable, recording_of
from whyoom.record.reader import Recording

MOST_JSON = 512 * MIB  # it spells out every frame of every event, and takes several times its size to hold


def read(stream: BinaryIO, path: Path, drawn: bool = False) -> Recording:
    collecting = gc.isenabled()
    gc.disable()  # it would walk millions of new objects again and again, which doubles the time
    try:
        imported = [events_of(device, drawn) for device in devices_in(_decoded(stream))]
    except Unreadable as error:
        raise error.naming(path) from None
    except MemoryError:
        raise Unreadable("is too large for this machine's memory").naming(path) from None
    finally:
        if collecting:
            gc.enable()
    notices = (notice for each in imported for notice in each.notices)
    return recording_of(path, "snapshot", [each.events for each in imported], notices)


def _decoded(stream: BinaryIO) -> object:
    head = stream.read(HEAD)
    if (kind := format_of(head)) == "checkpoint":
        raise Unreadable("is a checkpoint from torch.save, not a snapshot from torch.cuda.memory._dump_snapshot")
    if kind == "pickle":
        return unpickle(head, stream)
    text = bytearray(head)
    while part := stream.read(MIB):
        text += part
        if len(text) > MOST_JSON:
            raise Unreadable(f"is JSON of over {format_size(MOST_JSON)}, which is the limit; pass the pickle")
    try:
        return msgspec.json.decode(text.decode(json.detect_encoding(head)))
    except RecursionError:
        raise Unreadable("is JSON that is nested too deeply to be a snapshot") from None
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise Unreadable("is damaged or truncated JSON") from None
