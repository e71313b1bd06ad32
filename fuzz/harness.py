"""What the fuzzers share. They are run as `NAME.py FOLDER [libFuzzer's options]`, after `seeds.py FOLDER`."""

import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "support"))

FOLDER = Path(sys.argv[1])
LIMITS = ("-timeout=30", "-rss_limit_mb=2048")  # beyond these an input counts as a hang, or a huge allocation

with atheris.instrument_imports(include=["whyoom"], enable_loader_override=False):
    damage = import_module("damage")


def explain(path: Path) -> None:
    """Anything but a report that adds up, or a refusal, is a finding."""
    answer = damage.explain(path)
    assert damage.is_sound(answer), answer


def fuzz(name: str, test: Callable[[bytes], None], *options: str, **more: object) -> None:
    """Given a finding's file, it only replays that."""
    (corpus := FOLDER / f"{name}-corpus").mkdir(exist_ok=True)
    replays = any(Path(argument).is_file() for argument in sys.argv[2:])
    own = [*LIMITS, f"-artifact_prefix={FOLDER}/{name}-", "-print_final_stats=1"]
    atheris.Setup([sys.argv[0], *own, *([] if replays else [str(corpus), *options]), *sys.argv[2:]], test, **more)
    atheris.Fuzz()
