"""Runs trials on a Ray cluster: one at a time on each node, since two would move each other's peaks and times."""

import contextlib
import logging
import os
import socket
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from whyoom.base.errors import WhyoomError
from whyoom.base.redaction import redact_message
from whyoom.trial.runner import Interrupted, Trial
from whyoom.trial.worker import Task, Workers, carry_out

SECONDS_TO_CONNECT = 10.0  # Ray itself retries a wrong address for many minutes
SECONDS_BETWEEN_SIGNALS = 0.5  # Python's handlers do not run while Ray waits


@contextlib.contextmanager
def connect(address: str) -> Iterator[Workers]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    before = dict(os.environ)
    try:
        import ray
    except ImportError:
        raise WhyoomError("--ray needs Ray in whyoom's environment: pip install ray") from None
    try:
        if address != "auto":
            _knock(address)
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, RuntimeError, ValueError) as error:
        raise WhyoomError(redact_message(f"cannot reach a Ray cluster at {address}: {error}")) from None
    for name in os.environ.keys() - before.keys():  # Ray's own, which would change every trial's fingerprint
        del os.environ[name]
    try:
        yield partial(_run, ray)
    finally:
        ray.shutdown()


def _knock(address: str) -> None:
    parts = urlsplit(address if "://" in address else f"//{address}")
    if not parts.hostname or not parts.port:
        raise ValueError("write it as HOST:PORT, ray://HOST:PORT or auto")
    socket.create_connection((parts.hostname, parts.port), SECONDS_TO_CONNECT).close()


def _on_a_node(task: Task) -> Trial | str:
    try:
        return carry_out(task)
    except WhyoomError as error:
        return str(error)
    except Interrupted:
        return "a trial was interrupted on its node"


def _run(ray: Any, tasks: Sequence[Task], starting: Callable[[int], None]) -> Generator[tuple[int, Trial], None, None]:
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    idle = _nodes(ray, real_cards=any(order.spec.card is None for order, _ in tasks))
    remote, waiting = ray.remote(_on_a_node), list(range(len(tasks)))
    running: dict[Any, tuple[int, tuple[str, float]]] = {}
    try:
        while waiting or running:
            while waiting and idle:
                index, (name, cards) = waiting.pop(0), idle.pop(0)
                starting(index)
                strategy = NodeAffinitySchedulingStrategy(name, soft=False)
                placed = remote.options(num_gpus=cards, scheduling_strategy=strategy, max_retries=0)
                running[placed.remote(tasks[index])] = index, (name, cards)
            for done in ray.wait(list(running), timeout=SECONDS_BETWEEN_SIGNALS)[0]:
                (index, node), result = running.pop(done), ray.get(done)
                if isinstance(result, str):
                    raise WhyoomError(result)
                idle.append(node)
                yield index, result
    except ray.exceptions.RayError as error:
        reason = redact_message(str(error).strip().rpartition("\n")[2])
        raise WhyoomError(f"Ray lost a trial ({reason}); the same command resumes the sweep") from None
    finally:
        for each in running:
            ray.cancel(each)


def _nodes(ray: Any, real_cards: bool) -> list[tuple[str, float]]:
    """Each with the GPUs to reserve on it: all, since the job decides how many it uses."""
    usable = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]
    nodes = [(node["NodeID"], node["Resources"].get("GPU", 0) if real_cards else 0) for node in usable]
    if not nodes:
        raise WhyoomError("the Ray cluster has no node with a CPU for tasks")
    return [node for node in nodes if node[1]] or nodes
