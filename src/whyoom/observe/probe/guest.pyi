"""The probe's native half, built from native/guest."""

from collections.abc import Callable
from types import CodeType, FrameType, TracebackType
from typing import Any, TypeVar

_T = TypeVar("_T")

# Start-up

def connect(tap_path: bytes, /) -> bool:
    """Find the tap, and return whether it sees this process's allocations."""

def find_frames(
    minor: int, frame: FrameType, code: CodeType, file: str, name: str, line: int, first_local: object, /
) -> bool:
    """Check the known frame layout of this version against the caller's own frame."""

def find_collector(minor: int, young_threshold: int, next_threshold: int, /) -> bool: ...
def find_main_thread(identity: int, /) -> bool:
    """Find where Python keeps it, by which signal handlers are made to wait for the probe."""

def set_collector_count(count: int, /) -> None: ...

# Running unnoticed

def quietly(callback: Callable[..., object], argument: object = ..., /) -> None:
    """Run a small callback without a trace in the collector's state. Skipped while another runs."""

def thoroughly(callback: Callable[[], _T], /) -> _T:
    """Within a quiet call, the same care for work that makes many objects."""

def on_fault(is_jobs_own: Callable[[BaseException, TracebackType | None], bool], /) -> None:
    """An exception in a quiet call reaches the job if this says so. Otherwise it retires the probe."""

def shield(switch: Callable[[Any], Any], /) -> None:
    """`switch(None)` turns a bytecode compiler off, and returns what turns it on again."""

def watch(
    function: Callable[..., Any],
    before: Callable[[tuple[Any, ...]], None] | None,
    after: Callable[[Any, Any], None] | None,
    outermost_only: bool,
    calls_modules: bool = False,
    notices_rises: bool = False,
    /,
) -> None:
    """Quietly call `before(arguments)` and `after(first argument, result or None)` around each call.

    With `calls_modules`, device blocks born in a call are marked with the id of its first argument. With
    `notices_rises`, a rise that another thread than the main one has caused is looked into after the call.
    """

def watch_like(function: Callable[..., Any], /) -> bool:
    """Watch a native function as the first of its type is watched, without keeping it alive. False if none is."""

def around(function: Callable[..., Any], before: Callable[[Any, Any], tuple[Any, Any]], /) -> Callable[..., Any]:
    """`before(arguments, keywords)` gives the arguments for `function`, and `after(result, error)` for its result."""

def trace_lines(lines: tuple[tuple[CodeType, int], ...], running: tuple[CodeType, ...], /) -> bool:
    """Refused if some of the `running` code could notice.

    Line 0 stands for any line of that code: reaching it ends the trace, and counts as a rise.
    """

def traced_lines() -> tuple[int, bool]:
    """A bit for each line that has run, and whether the trace goes on."""

def guard_resize(method: object, /) -> None:
    """Have other threads' calls of `ndarray.resize` wait while the probe holds their arrays."""

def as_method(function: Callable[..., Any], /) -> Any: ...
def pace(collect: Callable[[int], object], has_generations: bool, /) -> None:
    """Have the tap call for collections, as `paced-gc` asks."""

def is_running(function: Callable[..., Any], /) -> bool:
    """Whether any thread is inside a watched function."""

def has_raised() -> bool:
    """In an `after` callback, whether the call ended with an exception."""

def on_rise(callback: Callable[[], None], /) -> None:
    """Quietly call back, once, when live bytes pass the bar of the host or that of the devices."""

def set_rise_bars(host: int, devices: int, /) -> None: ...
def retire() -> None: ...
def resume() -> None:
    """Undo `retire`, or a fault."""

def withdraw() -> None:
    """End every watch and trace, and let go of the callbacks."""

# Passes that are all alike

def know_hooks(
    hooks: tuple[Callable[..., None], ...],
    catch_up: Callable[[int, float, int, bytes, bytes, bytes], None],
    tensor_type: type,
    is_grad_enabled: Callable[[], bool],
    has_modes: Callable[[], int],
    /,
) -> None:
    """`catch_up` is told how many passes began without Python, and of the last: its time, its floor, the ids of its
    arguments, the address and size of their tensors, and each hook since with the id of its module or optimizer."""

def learn_routine() -> None:
    """Note the hooks from here to the start of the next pass."""

def follow_routine(
    began: float, due: float, tick: int, top: int, device_top: int, floor: int, device_floor: int, /
) -> bool:
    """Answer those hooks natively, up to these bars. False unless they were all learnt."""

# The tap

def image() -> int: ...
def mark(tick: int, step: int, stage: int, /) -> None: ...
def live() -> int: ...
def large() -> int: ...
def top(reset: bool, /) -> int: ...
def site_here() -> int: ...
def site_of(address: int, /) -> int: ...
def publish_site(site: int, /) -> None: ...
def blocks() -> bytes: ...
def device_live() -> int: ...
def device_counts(reset: bool, /) -> bytes:
    """A `struct device_counts` for each device up to the highest in use."""

def did_without() -> int:
    """Whether this thread's last refusal on a device was of a workspace that is optional."""

def flush_devices() -> None:
    """Write any device's peak that is not yet in the recording."""

def set_node_number_at(offset: int, /) -> None: ...
def weigh(surely: bool, /) -> None:
    """Write a layout if the process is at a new high, or in any case."""

# A tap that was not preloaded

def begin_visit(folder: bytes, /) -> bool:
    """Start to record into `folder`, and return whether allocations are heard."""

def end_visit() -> None: ...
def follow_libraries() -> None:
    """Hear those that have been loaded since, too."""

def adopt(address: int, least: int, /) -> None:
    """Take what was allocated before the visit for a block of at least that size, unless malloc did not make it."""

def book(
    device: int,
    address: int,
    change: int,
    live: int,
    reserved: int,
    program: int,
    dtype: str,
    shape: tuple[int, ...] | None,
    /,
) -> None:
    """A block of an allocator that the probe models. Without an address, it was refused."""

def adopt_on_device(device: int, address: int, size: int, live: int, reserved: int, /) -> None: ...

# Objects

def stacks() -> list[tuple[CodeType, dict[str, Any], list[tuple[str, object]]]]:
    """Every thread's frames, innermost first, as code, globals and locals."""

def operands() -> list[tuple[CodeType, int, int]]:
    """The addresses on each running frame's value stack, after its code and line. Some are stale."""

def local_name(frame: FrameType, value: object, /) -> str | None: ...
def buffer_address(exporter: object, /) -> int: ...
def attributes(instance: object, /) -> dict[str, Any] | None: ...
def walk(
    roots: list[object], users_end: int, libraries_end: int, targets: tuple[type, ...], everything: bool, /
) -> tuple[list[Any], list[int], list[Any], list[tuple[int, int, int]], list[object]]:
    """The objects on a shortest chain to each target, their parents (-1 - n for root n), the garbage, and the
    collections that were thinned: each one's id, how many items led to a target, and how many of those are listed.
    Last come the strays: what it did not reach, and what no object that the collector knows keeps alive.

    `roots` has three parts: the user's, the libraries', and the modules' dictionaries. Modules and
    classes are entered, and garbage is sought, only with `everything`.
    """
