"""The saved outputs of a Jupyter notebook. Its code and prose are left out, since they report nothing."""

import re

import msgspec
from msgspec import Struct

from whyoom.base.errors import WhyoomError
from whyoom.base.units import MIB, format_size
from whyoom.importers.source import Source

MOST_BYTES = 512 * MIB
Lines = str | list[str]


class _Data(Struct, rename={"text": "text/plain"}):
    text: Lines = ""


class _Output(Struct):
    text: Lines = ""
    data: _Data | None = None
    ename: str = ""
    evalue: str = ""
    traceback: list[str] = []


class _Cell(Struct):
    outputs: list[_Output] = []


class _Notebook(Struct):
    cells: list[_Cell]


def recognises(start: str) -> bool:
    return re.match(r'\s*\{\s*"(cells|nbformat|nbformat_minor|metadata)"\s*:', start) is not None and (
        '"cell_type"' in start or '"nbformat"' in start or '"kernelspec"' in start
    )


def outputs(source: Source, encoding: str) -> str:
    content = source.stream.read(MOST_BYTES + 1)
    if len(content) > MOST_BYTES:
        raise WhyoomError(f"{source.name} is a notebook of over {format_size(MOST_BYTES)}, which is the limit")
    try:
        cells = msgspec.json.decode(content.decode(encoding, "replace"), type=_Notebook).cells
    except msgspec.DecodeError:
        raise WhyoomError(f"{source.name} is a notebook that is damaged or cut short") from None
    except RecursionError:
        raise WhyoomError(f"{source.name} is nested too deeply for a notebook") from None
    text = "\n".join(_text(output) for cell in cells for output in cell.outputs)
    if not text.strip():
        raise WhyoomError(f"{source.name} is a notebook with no saved output")
    return text


def _text(output: _Output) -> str:
    if output.ename:
        return "\n".join([*output.traceback, f"{output.ename}: {output.evalue}"])
    return "".join(output.data.text if output.data else output.text)
