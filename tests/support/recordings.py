"""Stores a recording of each case, and unpacks it again. Run as a program, it records the cases that it is given."""

import hashlib
import io
import re
import socket
import sys
import tarfile
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path

import runtimes
from bench import ROOT, Bench
from cases import CASES

STORE = ROOT / "tests" / "replay" / "recordings"
_FINGERPRINT = "fingerprint"


def fingerprint(name):
    """Of the case and its scripts, so that a recording of a job that has since changed is noticed."""
    case = CASES[name]
    digest = hashlib.sha256(repr(case).replace(str(ROOT), "").encode())
    for script in case.arguments:
        if isinstance(script, Path):
            digest.update(script.read_bytes())
    return digest.hexdigest()


def unpack(name, folder):
    """Returns the recording's folder, and the fingerprint of what was recorded."""
    with tarfile.open(STORE / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / name, (folder / _FINGERPRINT).read_text()


def record(name):
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        result = CASES[name].run(Bench(folder))
        assert result.report, f"{name}: {result.stderr}"
        (run,) = (folder / result.report["recording"]).iterdir()
        with tarfile.open(STORE / f"{name}.tar.xz", "w:xz") as archive:
            _add(archive, _FINGERPRINT, fingerprint(name).encode())
            for file in sorted(run.rglob("*.jsonl")):
                inside = str(file.relative_to(run)).replace(socket.gethostname(), "node1")
                _add(archive, f"{name}/{inside}", _on_no_machine(file.read_bytes(), folder))
    print(f"{name}: {result.outcome['status']}, {result.causes}, {time.monotonic() - began:.0f} s", flush=True)


def _add(archive, name, content):
    member = tarfile.TarInfo(name)
    member.size = len(content)
    archive.addfile(member, io.BytesIO(content))


def _on_no_machine(content, folder):
    places = {
        folder: "/srv/job",
        sys.prefix: "/opt/venv",
        ROOT: "/srv/whyoom",
        sys.base_prefix: "/usr/local",
        runtimes.INSTALLED: "/opt/runtimes",
        Path.home(): "/home/user",
    }
    for real, neutral in places.items():
        content = re.sub(re.escape(str(real).encode()) + rb"\b", neutral.encode(), content)
    return content.replace(f'"node":"{socket.gethostname()}"'.encode(), b'"node":"node1"')


def main(patterns):
    """Two jobs that map one library share its pages, and so move each other's peaks. They take turns."""
    names = [name for name in CASES if any(fnmatch(name, pattern) for pattern in patterns or ["*"])]
    on_cuda = [name for name in names if CASES[name].runtime == "cuda"]
    others = [name for name in names if name not in on_cuda]
    STORE.mkdir(exist_ok=True)
    for stored in STORE.iterdir():
        if stored.name.removesuffix(".tar.xz") not in CASES:
            stored.unlink()
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda turns: [record(name) for name in turns], (on_cuda, others)))


if __name__ == "__main__":
    main(sys.argv[1:])
