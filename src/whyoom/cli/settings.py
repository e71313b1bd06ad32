"""`[tool.whyoom]` in the project's pyproject.toml."""

import os
from pathlib import Path

import msgspec

from whyoom.base.errors import WhyoomError
from whyoom.cli.output import complain
from whyoom.observe.remedies import Remedies, parse_remedies

NO_REMEDIES = "none"
_EXAMPLE = 'remedies = ["paced-gc"]'


class _Settings(msgspec.Struct, forbid_unknown_fields=True):
    remedies: list[str] = []


def remedies_for(asked: list[str]) -> Remedies:
    """The project's remedies and then those of the command line, where `none` leaves the project's out."""
    names = [name.strip() for each in asked for name in each.split(",")]
    own = parse_remedies([name for name in names if name != NO_REMEDIES])
    file = None if NO_REMEDIES in names else _project_file()
    kept = _remedies_in(file) if file else {}
    if kept:
        complain(f"applying {', '.join(kept)}, from [tool.whyoom] in {file}")
    return {**kept, **own}


def _project_file() -> Path | None:
    """The nearest, from the working folder up to the root of its repository."""
    try:
        here = Path.cwd()
    except OSError:
        return None
    for folder in (here, *here.parents):
        if os.path.isfile(folder / "pyproject.toml"):
            return folder / "pyproject.toml"
        if os.path.exists(folder / ".git"):
            break
    return None


def _remedies_in(file: Path) -> Remedies:
    place = f"[tool.whyoom] in {file}"
    try:
        content = file.read_bytes()
        if b"whyoom" not in content.replace(b"\0", b""):  # a file that is not for us, broken or not, stops no job
            return {}
        tools = msgspec.toml.decode(content.decode("utf-8-sig")).get("tool")
        settings = msgspec.convert(tools.get("whyoom", {}) if isinstance(tools, dict) else {}, _Settings)
    except OSError as error:
        complain(f"cannot read {file} ({error.strerror}), so any [tool.whyoom] in it is ignored")
        return {}
    except UnicodeDecodeError:
        raise WhyoomError(f"{file} is not UTF-8, which TOML must be") from None
    except msgspec.ValidationError as error:
        raise WhyoomError(f"{place}: {error}; its one setting is like {_EXAMPLE}") from None
    except msgspec.DecodeError as error:
        raise WhyoomError(f"{file} is not valid TOML: {error}") from None
    return parse_remedies(settings.remedies, place)
