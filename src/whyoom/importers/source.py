"""Opens a user's file or stdin as one stream of bytes: unpacked, bounded, and with its start to look at."""

import contextlib
import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from whyoom.base.errors import WhyoomError
from whyoom.base.units import GIB, KIB, MIB, format_size

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

STDIN = Path("-")
HEAD_BYTES = 64 * KIB
MOST_BYTES = 4 * GIB
MOST_LAYERS = 2  # of gzip: a profile is compressed already, and may be so again for upload
# A log packs 10 to 100 times, and only filler nears gzip's own limit of 1,030.
MOST_EXPANSION, ANY_EXPANSION_UP_TO = 500, 128 * MIB
_GZIP = b"\x1f\x8b"


class Source(NamedTuple):
    name: str
    head: bytes
    stream: BinaryIO  # from the start, head included


class _Layer(io.RawIOBase):
    """The file itself, or what one layer of gzip holds. `outermost` is the file, in the second case."""

    def __init__(self, name: str, inner: BinaryIO | gzip.GzipFile, outermost: "_Layer | None" = None) -> None:
        self._name, self._inner, self._outermost = name, inner, outermost
        self.count = 0
        self.head = self._take(HEAD_BYTES)
        self._unread = self.head

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        size = min(len(view), MIB)
        data, self._unread = self._unread[:size] or self._take(size), self._unread[size:]
        view[: len(data)] = data
        return len(data)

    def _take(self, size: int) -> bytes:
        try:
            data = self._inner.read(size)
        except EOFError:
            raise WhyoomError(f"{self._name} is a gzip file that was cut short") from None
        except (gzip.BadGzipFile, zlib.error):
            raise WhyoomError(f"{self._name} is a damaged gzip file") from None
        except OSError as error:
            raise WhyoomError(f"cannot read {self._name}: {error.strerror}") from None
        self.count += len(data)
        if self.count > MOST_BYTES:
            raise _too_large(self._name)
        if self._outermost and self.count > max(ANY_EXPANSION_UP_TO, self._outermost.count * MOST_EXPANSION):
            raise WhyoomError(f"{self._name} unpacks to over {MOST_EXPANSION} times its size, which is the limit")
        return data


def _too_large(name: str) -> WhyoomError:
    return WhyoomError(f"{name} holds over {format_size(MOST_BYTES)}, which is the limit; of a log, pass the end")


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Source]:
    if path == STDIN:
        if sys.stdin is None:
            raise WhyoomError("stdin is closed")
        yield unpacked("the input", sys.stdin.buffer)
        return
    try:
        file = path.open("rb")
    except OSError as error:
        missing = isinstance(error, FileNotFoundError)
        raise WhyoomError(f"{path} does not exist" if missing else f"cannot read {path}: {error.strerror}") from None
    with file:
        if os.fstat(file.fileno()).st_size > MOST_BYTES:
            raise _too_large(str(path))
        yield unpacked(str(path), file)


def unpacked(name: str, file: BinaryIO) -> Source:
    outermost = layer = _Layer(name, file)
    for _ in range(MOST_LAYERS):
        if layer.head.startswith(_GZIP):
            layer = _Layer(name, gzip.GzipFile(fileobj=io.BufferedReader(layer)), outermost)
    if layer.head.startswith(_GZIP):
        raise WhyoomError(f"{name} has more than {MOST_LAYERS} layers of gzip, which is the limit")
    if not layer.head:
        raise WhyoomError(f"{name} is empty")
    return Source(name, layer.head, io.BufferedReader(layer, MIB))
