"""Starts the job as its shell would have, with the tap and the probe in its environment."""

import contextlib
import errno
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from whyoom import native
from whyoom.base.errors import NO_NATIVE_PART, TO_GET_THE_NATIVE_PART, CannotStart, WhyoomError
from whyoom.observe.interpreters import flag_against_the_probe
from whyoom.observe.remedies import parameters_of, settings, spelled
from whyoom.observe.supervisor import tap
from whyoom.record.events import Launch
from whyoom.record.terms import SKIP_AT, UNTIL

_BOOT = Path(__file__).resolve().parents[1] / "probe" / "boot"
NOT_EXECUTABLE, NOT_FOUND = 126, 127


def resolve(command: list[str]) -> list[str]:
    """The command that will really run. Raises what a shell would complain of."""
    if sys.platform != "linux":
        raise WhyoomError("running a job needs Linux; `whyoom explain` works anywhere")
    if not command or not command[0]:
        raise WhyoomError("no command to run; try: whyoom run train.py")
    first = command[0]
    if first.endswith(".py") and (os.path.isfile(first) or not shutil.which(first)):
        if not os.path.isfile(first):
            raise CannotStart(f"{first}: no such file", NOT_FOUND)
        python = next(filter(shutil.which, ("python", "python3")), None)
        if python is None:
            raise CannotStart(f"{first}: there is no python on PATH to run it", NOT_FOUND)
        return [python, *command]
    if shutil.which(first):
        return command
    if (os.sep in first and os.path.exists(first)) or shutil.which(first, os.F_OK):
        raise CannotStart(f"{first}: {'is a folder' if os.path.isdir(first) else 'permission denied'}", NOT_EXECUTABLE)
    raise CannotStart(f"{first}: command not found", NOT_FOUND)


def require_the_probe(command: list[str]) -> None:
    """For a plan, which must not go unapplied."""
    library = Path(native.FOLDER, tap.LIBRARY)
    if not library.exists():
        raise WhyoomError(f"{NO_NATIVE_PART}, so it cannot apply a plan. {TO_GET_THE_NATIVE_PART}")
    if ":" in str(library):
        raise WhyoomError("whyoom is installed under a path with a colon in it, so it cannot apply a plan")
    if flag := flag_against_the_probe(command):
        raise WhyoomError(f"Python's {flag} keeps the probe out, which applies the plan")


def environment(folder: Path, launch: Launch) -> tuple[dict[str, str], list[str]]:
    """The job's environment, with notices of what was overridden in it and what will go unseen."""
    variables, notices = _observed(folder, launch)
    for name in launch.remedies:
        for variable, value, overridden in settings(name, launch.remedy_parameters.get(name, {}), variables):
            variables[variable] = value
            if overridden:
                notices.append(f"{name} overrode your {overridden}.")
    return variables, notices


def _observed(folder: Path, launch: Launch) -> tuple[dict[str, str], list[str]]:
    variables, library = dict(os.environ), Path(native.FOLDER, tap.LIBRARY)
    remedies = [spelled(name, parameters_of(name, launch.remedy_parameters.get(name, {}))) for name in launch.remedies]
    variables.update(WHYOOM_STEPS=str(launch.steps or 0), WHYOOM_REMEDIES=",".join(remedies))
    for name in ("WHYOOM_PLAN", "WHYOOM_TRACE", UNTIL, SKIP_AT):  # of a whyoom that started this one
        variables.pop(name, None)
    if launch.remedies:
        variables["WHYOOM_CAPACITY"] = str(launch.capacity)
    if not library.exists():
        return variables, [f"{NO_NATIVE_PART}, so it sees the job only from outside. {TO_GET_THE_NATIVE_PART}."]
    if ":" in str(library):
        return variables, ["whyoom is installed under a path with a colon in it, so it sees the job only from outside."]

    def prepend(name: str, entry: object) -> None:
        variables[name] = ":".join(filter(None, (str(entry), variables.get(name))))

    variables["WHYOOM_RECORDING"], variables["WHYOOM_BOOT"] = str(folder), str(_BOOT)
    prepend("PYTHONPATH", variables["WHYOOM_BOOT"])
    if any(sanitizer in variables.get("LD_PRELOAD", "") for sanitizer in ("asan", "tsan", "msan", "lsan")):
        return variables, ["The tap stood aside for the sanitizer in LD_PRELOAD, which must come first."]
    if " " in str(library):  # LD_PRELOAD splits at spaces, and the search path does not
        prepend("LD_LIBRARY_PATH", library.parent)
    prepend("LD_PRELOAD", library.name if " " in str(library) else library)
    return variables, []


def spawn(
    command: list[str], variables: Mapping[str, str], prepare: Callable[[], None], streams: tuple[Path, Path] | None
) -> int:
    """The job shares our process group, terminal and descriptors, as if we were not there.

    `prepare` runs in the child. With `streams`, stdout and stderr go to those files, and stdin is empty.
    """
    try:
        with contextlib.ExitStack() as files:
            out, err = (files.enter_context(open(file, "ab")) for file in streams) if streams else (None, None)
            stdin = subprocess.DEVNULL if streams else None
            # Not posix_spawn, which leaves glibc's own signals ignored in the child.
            job = subprocess.Popen(
                command, env=variables, stdin=stdin, stdout=out, stderr=err, close_fds=False, preexec_fn=prepare
            )
    except subprocess.SubprocessError:
        raise WhyoomError("the sandbox could not be entered, so the job was not started") from None
    except OSError as error:
        if error.errno == errno.ENOEXEC and _is_text(program := shutil.which(command[0]) or command[0]):
            return spawn(["/bin/sh", program, *command[1:]], variables, prepare, streams)
        if error.errno == errno.ENOENT:
            raise CannotStart(f"{command[0]}: its interpreter was not found", NOT_FOUND) from None
        raise CannotStart(f"{command[0]}: {os.strerror(error.errno or 0).lower()}", NOT_EXECUTABLE) from None
    job.returncode = 0  # so that Popen leaves the waiting to the supervisor
    return job.pid


def _is_text(program: str) -> bool:
    with open(program, "rb") as file:
        return b"\0" not in file.read(256)
