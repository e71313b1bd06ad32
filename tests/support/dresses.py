"""One message, in the forms in which people hand it over."""

import gzip
import html
import json
import quopri
import textwrap

from messages import torch, traceback

MESSAGE = traceback(("train.py", 46, "<module>", "loss.backward()")) + torch() + "\n"


def each_line(prefix, suffix=""):
    return lambda text: "".join(f"{prefix}{line}{suffix}\n" for line in text.splitlines())


def wrapped(text):
    return "\n".join(part for line in text.splitlines() for part in textwrap.wrap(line, 61))


def notebook(text):
    *frames, last = text.splitlines()
    error = {"output_type": "error", "ename": "OutOfMemoryError", "evalue": last, "traceback": frames}
    source = {"cell_type": "code", "source": ["# cannot allocate vector of size 9 Gb"], "outputs": [error]}
    return json.dumps({"cells": [source], "nbformat": 4}, indent=1)


DRESSES = {
    "a bug report": lambda text: f"### What happened\n\nHello, it fails:\n\n```\n{text}```\n\nAny ideas? Thanks",
    "wrapped": wrapped,
    "cut in mid-word": lambda text: "\n".join(
        line[start : start + 47] for line in text.splitlines() for start in range(0, len(line), 47)
    ),
    "quoted and wrapped": lambda text: each_line("> > ")(wrapped(text)),
    "an e-mail": lambda text: b"Content-Transfer-Encoding: quoted-printable\n\n" + quopri.encodestring(text.encode()),
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
    "html": html.escape,
    "colours": lambda text: each_line("\x1b[1;31m", "\x1b[0m")(text).replace(" GiB", "\x1b[0m GiB"),
    "colours without their escape": each_line("[0;31m", "[0m"),
    "rank and time": lambda text: each_line("2031-05-06T10:00:02.5Z [rank3]: ")(wrapped(text)),
    "slurm's labels": lambda text: each_line(" 3: ")(wrapped(text)),
    "docker's json": lambda text: "\n".join(json.dumps({"log": line + "\n"}) for line in wrapped(text).splitlines()),
    "a progress bar": lambda text: "\r 10%|#   | 1/10\r 20%|##  | 2/10\r" + text,
    "crlf": lambda text: wrapped(text).replace("\n", "\r\n"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-le"),
    "latin-1": lambda text: ("Größe\n" + text).encode("latin-1", "replace"),
    "gzip": lambda text: gzip.compress(text.encode("utf-16")),
    "a notebook": notebook,
    "a notebook in utf-16": lambda text: notebook(text).encode("utf-16"),
    "gbk": lambda text: ("第 1 轮训练完成\n" * 50 + text).encode("gbk", "replace"),
    "cp1251": lambda text: ("Эпоха завершена\n" * 50 + text).encode("cp1251", "replace"),
    "cp437": lambda text: ("\r9%|██████████|" * 50 + "\n" + each_line("│ ", " │")(text)).encode("cp437", "replace"),
    "utf-16 after ascii": lambda text: b"job started\r\n" + text.encode("utf-16-le"),
}
