"""Every event that a recording can hold.

Events are facts, never judgements. Times are seconds on the node's monotonic clock and sizes are
bytes. A released field keeps its name and meaning; a new one comes with a default.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field
from msgspec.structs import astuple

from whyoom.base.cards import CARDS, Card
from whyoom.record.messages import Message
from whyoom.record.shows import PROFILE, RECORDING, SNAPSHOT, Shows
from whyoom.record.terms import MALLOC

MOST_INTEGER = (1 << 63) - 1
MOST_SECONDS = 1e10  # three centuries

# These hold only for reading: a line with a figure that no writer can mean is a damaged one.
Natural = Annotated[int, Meta(ge=0, le=MOST_INTEGER)]
Positive = Annotated[int, Meta(ge=1, le=MOST_INTEGER)]
Signed = Annotated[int, Meta(ge=-MOST_INTEGER, le=MOST_INTEGER)]  # a difference, or a library's own figure
Seconds = Annotated[float, Meta(ge=-MOST_SECONDS, le=MOST_SECONDS)]


class Event(Struct, tag=str.lower, omit_defaults=True, gc=False):
    @property
    def is_coherent(self) -> bool:
        """Whether its fields agree as its writer makes them. If not, its line is damaged."""
        return True


class Header(Event):
    """Opens every file. A pid and an image name one program image, and scope its sites and serials."""

    format: int
    pid: Natural
    image: Natural


class Notice(Event):
    """Something that could not be observed, and why: perhaps a framework's arrays, or values on a virtual card."""

    text: str
    unseen: Literal["arrays", "values"] | None = None


# From the supervisor


class VirtualCard(Struct, gc=False):
    """What --gpu asked for. `context` is what each process is charged for touching one."""

    name: str
    total: Natural
    context: Positive
    count: Natural = 1
    described: Card | None = None  # in a file, whose path is then the name

    @property
    def kind(self) -> Card:
        return self.described or CARDS[self.name]


class Task(Struct, gc=False):
    """whyoom was itself one of `count` tasks of a launcher such as srun. `job` is that launcher's name for them."""

    number: Natural
    count: Natural
    job: str = ""


class Launch(Event):
    time: Seconds
    date: str
    version: str
    command: Annotated[list[str], Meta(min_length=1)]
    folder: str
    node: str
    machine_bytes: Natural
    cgroup_bytes: Natural | None = None
    limit_bytes: Natural | None = None
    shm_bytes: Natural | None = None
    steps: Natural | None = None
    remedies: list[str] = []
    remedy_parameters: dict[str, dict[str, Natural]] = {}
    plan: list[str] = []  # each change that the probe is to apply, as its lever and its target
    watched: Natural | None = None  # the pid of a job that whyoom did not start
    block: bool = False  # whether only a block of code was recorded, from within a process that was already running
    card: VirtualCard | None = None
    sandboxed: bool = False
    task: Task | None = None
    online: bool = False  # whether a sandbox left the network open
    copied_to: str | None = None  # the root of a sandbox's copy of the user's folders
    imported: Literal["snapshot", "profile"] | None = None  # then there was no launch, and times only give an order
    settings: dict[str, str] | None = None  # in whyoom's own environment, which a job that it starts inherits

    @property
    def capacity(self) -> int:
        return min(self.machine_bytes, self.cgroup_bytes or self.machine_bytes, self.limit_bytes or self.machine_bytes)

    @property
    def shows(self) -> Shows:
        return {"snapshot": SNAPSHOT, "profile": PROFILE, None: RECORDING}[self.imported]

    @property
    def is_coherent(self) -> bool:
        return self.imported is None  # an importer's recording is never written


class Usage(Struct, array_like=True, gc=False):
    """One process in a sample. `share` is its anonymous memory, with no page counted twice."""

    pid: Natural
    share: Natural
    anon: Natural
    file: Natural
    shared: Natural
    mark: Natural  # the kernel's high-water mark of anon + file + shared
    copied: Natural  # inherited pages that it has written to since its fork
    forked: bool


class Sample(Event):
    """The whole tree at one time."""

    time: Seconds
    processes: list[Usage]
    files: Natural  # the tree's proportional share of mapped files
    shared: Natural  # shared memory that it maps or holds open
    shm: Natural = 0  # the part of `shared` that is in /dev/shm
    shm_used: Natural = 0  # all that is in /dev/shm, whoever owns it

    @property
    def total(self) -> int:
        return self.files + self.shared + sum(usage.share for usage in self.processes)


class CardUsage(Struct, gc=False):
    """One GPU or MIG instance, as NVML sees it. `total` leaves out what the driver keeps for itself."""

    uuid: str  # its hexadecimal digits alone
    name: str
    total: Natural
    used: Natural
    # By pid, with None for N/A. In a container the job's own processes may be among the others, under the host's pids.
    own: dict[Natural, Natural | None] = {}
    others: dict[Natural, Natural | None] = {}


class CardSample(Event):
    """The cards whose use has changed; it stands until the next. The first is from before the launch, and has all."""

    time: Seconds
    cards: list[CardUsage]


class Crash(Struct, gc=False):
    """Of a process that used a virtual card. It `is_ours` if it came within a call to one of NVIDIA's libraries."""

    signal: Natural
    library: str
    is_ours: bool


class Unmodelled(Event):
    """What the virtual card had to pass over."""

    unanswered: list[str] = []
    convolved: bool = False
    nccl: Natural = 0  # the most that was charged to one process for its buffers
    managed: Natural = 0  # the most that one process had of memory that the driver pages
    crash: Crash | None = None
    # For each library that could not be asked: its largest workspace, and the most by which a real one may be larger.
    estimates: dict[str, tuple[Natural, Natural]] = {}
    nccl_by_card: list[Natural] = []  # as `nccl`, in NVML's order


Doubt = Literal["backend", "groups", "messages", "failure", "cards", "peaks", "batches", "named"]


class LeftOut(Event):
    """Only the first and the last of a trial's ranks ran. With a `doubt`, they cannot speak for the others."""

    world: Annotated[int, Meta(ge=3, le=1024)]
    doubt: Doubt | None = None


class Stood(Event):
    """Where a Python process of a trial was as it was stopped, or crashed: files and lines, the innermost first."""

    pid: Natural
    stack: list[tuple[str, Natural]]


class End(Event):
    time: Seconds
    exit_code: Signed | None = None
    signal: Natural | None = None
    stopped_by: Literal["steps", "time", "stall", "repetition", "limit", "interrupt"] | None = None
    oom_kills: Signed | None = None  # how far the cgroup's count rose during the run


class Said(Event):
    """A job that failed had reported a shortage on stderr. Only the figures are kept, and none of the text."""

    message: Message = field(name="sign")

    @property
    def is_coherent(self) -> bool:
        figures = (each for each in astuple(self.message) if isinstance(each, int))
        return bool(self.message.ran_out_of) and all(abs(each) <= MOST_INTEGER for each in figures)


class Source(Event):
    file: str
    line: Signed
    text: str


# From the tap; the supervisor writes layouts too


class Name(Event):
    id: Natural
    text: str


class Site(Event):
    """One frame of a call stack. `parent` is its caller; `file` and `function` are names."""

    id: Natural
    parent: Natural
    file: Natural
    function: Natural
    line: Natural


class Region(Struct, array_like=True, gc=False):
    """A range of private memory. `static` is a library's data, and `file` another file's changed pages."""

    start: Natural
    end: Natural
    resident: Natural
    kind: Literal["heap", "stack", "static", "file", "anonymous"]


class Block(Struct, array_like=True, gc=False):
    """A live allocation. `tick`, `step` and `stage` are the job's at its birth."""

    address: Natural
    size: Natural
    serial: Natural
    kind: Natural
    site: Natural
    tick: Natural
    step: Natural
    stage: Natural
    resident: Natural
    # On a device only.
    module: Natural = 0
    shape: tuple[Natural, ...] | None = None
    dtype: str | None = ""  # None if it was not made as a tensor


class Layout(Event):
    """One process's memory. In a forked process, only the pages that are its own count as resident."""

    time: Seconds
    pid: Natural
    anon: Natural
    file: Natural
    shared: Natural
    regions: list[Region]
    blocks: list[Block]
    image: Natural | None = None  # None where the tap is absent
    small: Natural | None = None  # live bytes in allocations too small to be blocks
    forked: bool = False
    tick: Natural = 0
    step: Natural = 0
    stage: Natural = 0
    # Its proportional share of mapped files, which only the supervisor tells apart.
    libraries: Natural | None = None
    data_files: Natural | None = None
    pinned: list[Natural] = []  # the serials of blocks that CUDA's driver has mapped, which are shared memory


class Refusal(Event):
    """The allocator returned nothing. A layout precedes it."""

    time: Seconds
    size: Natural
    site: Natural
    pinned: bool = False  # whether it was CUDA's driver, asked for page-locked memory


class Device(Event):
    """Which card the process means by `index`. What the driver would not say is empty or 0."""

    index: Natural
    uuid: str
    name: str
    total: Natural
    kind: str = "cuda"


class Segment(Struct, array_like=True, gc=False):
    """What a device's allocator took from the driver in one piece. `free` is the part that no block has."""

    address: Natural
    size: Natural
    free: Natural


class DeviceLayout(Event):
    """The blocks of a framework's allocator on one device: at a new peak, or as it refused a request."""

    time: Seconds
    device: Natural
    allocated: Natural
    reserved: Natural
    tick: Natural
    step: Natural
    stage: Natural
    blocks: list[Block]
    refused: Block | None = None
    refusals: Natural = 0  # so far, this one included
    direct: bool = False  # whether the blocks are straight from the driver, as no framework's allocator was tracked
    owners: dict[Natural, str] = {}  # by serial, from an importer, which has lifetimes in place of looks
    segments: list[Segment] = []  # likewise

    @property
    def is_coherent(self) -> bool:
        return not self.owners and all(block.kind == MALLOC for block in self.blocks)


class Reserved(Event):
    """That allocator has taken more from the driver than ever before, or a convolution has reached a new height."""

    time: Seconds
    device: Natural
    size: Natural
    direct: bool = False
    with_workspaces: Natural = 0  # the most allocated while there was an optional workspace, which layouts leave out
    site: Natural = 0  # of the convolution, if that is a new height
    stranded: Natural = 0  # free then in segments that also held live blocks; only a snapshot tells


class Granted(Event):
    """The driver has met a request as large as the one that it last refused."""

    time: Seconds
    device: Natural


class Taken(Event):
    """The library in `file` holds more that it took straight from the driver than ever before."""

    time: Seconds
    device: Natural
    file: str
    size: Natural


class Course(Event):
    """A device at one moment of a snapshot's trace. The importer makes these only when they are to be drawn."""

    time: Seconds
    device: Natural
    reserved: Natural
    owners: dict[str, Natural]  # they sum to what was allocated
    tick: Natural
    step: Natural
    stage: Natural


class Finalized(Event):
    """The serials of blocks that finalizers freed in one collection of Julia or R, or at the exit.

    `first_of_cycle` is the first serial since the collection before, and `pooled` says how many of the blocks were
    not freed but handed to a pool. `with_stack` is whether the variables at the last allocation were kept alive.
    """

    time: Seconds
    first_of_cycle: Natural
    last_allocation: Seconds
    blocks: list[Natural]
    pooled: Natural = 0
    with_stack: bool = False
    is_last: bool = False  # whyoom's own, as the job ended


class Remedied(Event):
    """What a remedy has done so far. `change` is a setting of the job's own that it overrode."""

    name: str
    count: Natural
    size: Signed = 0
    seconds: Seconds = 0.0
    change: str = ""


# From the probe


class Allocator(Event):
    """A framework's own figures for the pool that it keeps on a device."""

    time: Seconds
    name: str
    device: Natural
    in_use: Signed
    peak: Signed
    limit: Signed = 0  # beyond which it refuses


class Temporaries(Struct, gc=False):
    """`count` arrays of one kind inside a compiled program. A `saved` one is kept for the backward pass."""

    size: Natural
    count: Positive
    shape: tuple[Natural, ...]
    dtype: str
    role: Literal["saved", "backward", "other"]
    stack: list[tuple[str, Natural, str]]  # the user's files, lines and functions that made them, the innermost first


class Program(Event):
    """What XLA has compiled for GPUs, with its bytes on each. The block of its temporaries has `id` for a module."""

    time: Seconds
    id: Natural
    site: Natural
    name: str
    devices: list[Natural]
    arguments: Natural
    outputs: Natural
    donated: Natural  # the part of both that is the same memory
    temporaries: Natural
    fullest: Natural  # the most that its temporaries hold at once; XLA may keep some in the buffers of outputs
    convolution: Natural  # the most bytes that one of cuDNN's takes and gives
    replaced: dict[str, Natural]  # arguments that are not donated, and have their likes among the outputs
    recomputes: bool
    largest: list[Temporaries]  # of those alive at its fullest

    @property
    def total(self) -> int:
        return self.arguments + self.outputs - self.donated + self.temporaries


class Dropped(Event):
    """What the job gave a step without donating it, and had let go of by the next."""

    site: Natural
    ends: list[tuple[Natural, Natural]]  # the sites at which it did, each with the bytes on one card


class Queue(Event):
    """A stage of a native input pipeline that keeps elements. `sizes` are those of one element's arrays."""

    time: Seconds
    site: Natural
    kind: Literal["prefetch", "shuffle", "cache", "records"]
    sizes: list[Positive]
    slots: Natural | None = None
    dtype: str = ""


class Steered(Event):
    """On a virtual card, a placeholder decided something here. With `check`, only that it was finite or valid.

    With `lost`, it may stand for indices that were too many to follow.
    """

    site: Natural
    how: str
    check: bool = False
    lost: bool = False


class Raised(Struct, gc=False):
    """An exception: its class and that one's bases, and which of the `ERROR_PHRASES` its text has."""

    types: list[str]
    phrases: list[str]


class KernelError(Event):
    """On a virtual card, one of PyTorch's operators raised an error here."""

    operator: str
    site: Natural
    raised: Raised


class Shortage(Event):
    """Follows a refusal on a device. `allowed` is the card's size, unless the allocator has a lower cap."""

    time: Seconds
    device: Natural
    free: Natural
    allowed: Natural
    settings: str = ""
    cap_site: Natural = 0  # where the job set that cap
    largest_free: Natural | None = None
    expandable: bool | None = None
    capped: bool = False  # whether the card had room, where its size is unknown
    segments: list[Segment] = []


class Module(Struct, array_like=True, gc=False):
    """`id` is what blocks know it by, and `weights` are the addresses of its own parameters and buffers."""

    id: Natural
    parent: Natural
    name: str
    type: str
    weights: list[Natural]


class Model(Event):
    """A model on a GPU, at its first call. Parents come before their children."""

    time: Seconds
    modules: list[Module]


class Weights(Event):
    """Where the large parameters of a model were at its first call, in whichever pool."""

    model: Natural
    tick: Natural
    addresses: list[Natural]
    absent: Natural = 0  # bytes of parameters on the meta device, which something must fetch for each call


class Checkpointing(Event):
    """The model of this pass has modules on which `flag` is set. `training` is whether any is in that mode."""

    tick: Natural
    flag: str
    training: bool


class Optimizer(Event):
    """An optimizer on a GPU after its first step, with the addresses of each parameter and of its state."""

    name: str
    site: Natural
    state: list[tuple[Natural, list[Natural]]]


class Configured(Event):
    """Some of a library's settings in the job: switches, whole numbers and the names of classes.

    `kind` is the class that has them, and `site` where the job made it. A later event adds to an earlier one.
    """

    library: str
    values: dict[str, bool | Signed | str]
    kind: str = ""
    site: Natural = 0
    file: str = ""  # that they were read from
    are_flags: bool = False  # whether they were read from the command line


class Skipped(Event):
    """In a trial, a trainer was told to evaluate and to save after that many of its steps, ahead of its schedule.

    `unsaved` is the size of a checkpoint for which the machine had no room.
    """

    library: str
    step: Natural
    evaluates: bool = False
    saves: bool = False
    unsaved: Natural = 0


class Framework(Event):
    name: str
    version: str
    folder: str


class Setup(Event):
    """What a process runs with. `packages` are those imported since its last, and `settings` replace the last's."""

    python: str
    packages: dict[str, str]
    settings: dict[str, str]


class DeviceCounts(Struct, array_like=True, gc=False):
    """Allocated bytes over one pass: at its start, at the most, and at the most within and outside an update."""

    floor: Natural
    top: Natural
    optimizer_top: Natural
    pass_top: Natural = 0


class Pass(Event):
    """One outermost call of a model, and all up to the next. Tick 0 is the loading before the first.

    A pass may be written again as more becomes known; the fullest entry stands. After the first
    few hundred, only those that differ from the rest are kept, and one a second.
    """

    time: Seconds
    tick: Natural
    step: Natural
    site: Natural = 0
    training: bool = True
    graph: bool = False  # whether it recorded an autograd graph
    backward: bool | None = None  # whether a backward pass went through that graph
    floor: Natural = 0  # live bytes at its start
    top: Natural = 0  # the most live bytes before the next
    input_shape: tuple[Signed, ...] | None = None
    input_bytes: Natural = 0
    input_site: Natural = 0
    output_shape: tuple[Signed, ...] | None = None
    edition: Natural = 0  # how often it has been written
    devices: list[DeviceCounts] = []  # by index
    model: Natural = 0  # which of the process's, counted from 1
    waited: Natural = 0  # steps, until a backward pass went through its graph
    recomputed: bool = False  # whether a backward pass called any module

    @property
    def is_coherent(self) -> bool:
        return bool(self.tick) or not self.graph


class Store(Struct, array_like=True, frozen=True):
    """A line that assigns to a holder (`binds`), does so from its old value, or adds to it."""

    file: str
    line: Signed
    verb: Literal["binds", "updates", "fills"]


Role = Literal["parameter", "gradient", "optimizer", "cache", "input", "saved", "array", "garbage"]


# The kind of object on a holder's chain that decides the cure. `hooks` are three or more on one module, `by-shape` is a
# dictionary whose keys are its arrays' sizes, `buffer` a module's, `context` an autograd function's, and `callback` a
# function of the user's that only native code keeps.
Keeper = Literal[
    "",
    "cycle",
    "tee",
    "queue",
    "hook",
    "hooks",
    "cached-method",
    "cached-function",
    "by-shape",
    "buffer",
    "context",
    "thread",
    "callback",
]


class Holding(Struct, omit_defaults=True, gc=False):
    """What one holder keeps alive in one role and one pool. A graph's nodes are always the host's."""

    role: Role
    device: Natural | None = None
    holder: str = ""  # as it is shown
    variable: str = ""  # the dotted name that leads to it: `trainer.history` for `trainer.history["loss"]`
    name: str = ""  # the last name on its chain, to which code would store
    identity: Natural = 0  # a collection's address, by which it is known under another name in another look
    scope: str = ""  # the function or module that the holder's first name belongs to
    path: str = ""  # the whole chain to its largest array; for garbage, the cycle
    anchor: str = ""  # the chain up to its first collection
    type: str = ""
    length: Natural | None = None
    bound: Signed | None = None
    users: bool = False  # whether the chain starts in the user's code
    traceback: bool = False
    fed: bool = False  # whether the holder is itself passed to the model
    compiled: bool = False  # whether it is a compiled function, and the arrays its intermediate results
    arrays: Natural = 0
    twins: Natural = 0  # arrays with the shape of a live parameter
    nodes: Natural = 0  # of autograd graphs
    shape: tuple[Signed, ...] | None = None
    dtype: str = ""
    library: str = ""
    size: Natural = 0
    viewed: Natural = 0  # the part of `size` that any live array can reach
    small: Natural = 0  # the part of `size` in allocations too small to be blocks
    mapped: Natural = 0  # the part of `size` in mapped files and shared memory
    blocks: list[Natural] = []
    sites: dict[Natural, Natural] = {}  # bytes of those blocks by site
    sizes: dict[Natural, Natural] = {}  # of state that each step makes anew: how many blocks have each size
    passes: Natural = 0  # in how many passes and steps they were born, and between which ticks
    steps: Natural = 0
    first_tick: Natural = 0
    last_tick: Natural = 0
    stores: list[Store] = []
    keeper: Keeper = ""
    keeper_made_at: list[Store] = []
    bounded_at: list[tuple[str, Signed]] = []  # lines that take items out once it has reached some length
    read_at: list[tuple[str, Signed, str]] = []  # of what is shaped like weights: lines, with their functions
    pinned: Natural = 0  # what its page-locked arrays asked for
    in_dataset: bool = False  # whether the chain passes through a framework's class for data sets
    # From a few pages of large arrays on the host that are older than the first step.
    digest: Natural = 0  # a checksum
    blank: bool = False  # whether most were all zeros
    narrow: Natural = 0  # the bytes that each element needs


class Collection(Struct, gc=False):
    """Many Python objects in one collection. `size` is estimated from a sample of them."""

    holder: str
    type: str
    length: Natural
    size: Natural
    flat: Natural  # what their numbers and text alone would take
    stores: list[Store] = []
    bound: Signed | None = None
    bounded_at: list[tuple[str, Signed]] = []
    in_dataset: bool = False


class Look(Event):
    time: Seconds
    tick: Natural
    step: Natural
    stage: Natural
    live: Natural
    holdings: list[Holding]
    pinned: Natural = 0  # page-locked bytes in a framework's allocator, in use or cached
    programs: Natural = 0  # that frameworks have compiled and keep
    heap: Signed | None = None  # live bytes outside arrays, if a pass was just beginning
    collections: list[Collection] = []  # the heaviest, if that has kept growing


class Phase(Event):
    """The job has entered or left a `whyoom.phase`. It is now in `name`, and was in `before` from `since` on."""

    time: Seconds
    name: str
    before: str
    since: Seconds


class Cells(Event):
    """The number of each of a notebook's cells, by the file name that its code has."""

    numbers: dict[str, Natural]


class Traced(Event):
    """Of several lines that could be the one to fill a holder, those that were seen to have run."""

    lines: list[tuple[str, Signed]]


class Loader(Event):
    """A loader has started workers. It is written again once the size of a batch is known."""

    time: Seconds
    site: Natural
    holder: str
    pids: list[Natural]
    depth: Signed
    batch_bytes: Natural | None = None
    collections: list[Collection] = []


class Rank(Event):
    """`meeting` is the address at which the ranks of one job meet, where their launcher gave it."""

    rank: Natural
    world: Natural
    meeting: str = ""


Trouble = Literal["gpu", "gpu-driver", "gpu-library", "pool", "host", "shm", "bus", "killed"]


class Planned(Event):
    """A change of the launch's plan, by its index, was applied. With a `refusal`, it stopped the job."""

    change: Natural
    refusal: str | None = None
    is_missing: bool = False  # the job lacks its target


class Exit(Event):
    """The interpreter is ending. `raised` is the `error`, and then those that led to it."""

    time: Seconds
    tick: Natural
    step: Natural
    stage: Natural
    batches: Natural = 0
    stopped: bool = False  # by --steps
    error: str | None = None
    raised: list[Raised] = []
    has_optimizer: bool = False
    # The first release recorded these judgements in place of `raised`.
    trouble: Trouble | None = field(default=None, name="sign")
    echo: bool = False


AnyEvent = (
    Header
    | Notice
    | Launch
    | Sample
    | End
    | Said
    | LeftOut
    | Source
    | Name
    | Site
    | Layout
    | Refusal
    | Configured
    | Skipped
    | Framework
    | Setup
    | Pass
    | Look
    | Phase
    | Cells
    | Traced
    | Loader
    | Exit
    | Rank
    | CardSample
    | Unmodelled
    | Stood
    | Device
    | DeviceLayout
    | Reserved
    | Granted
    | Taken
    | Shortage
    | Model
    | Optimizer
    | Finalized
    | Remedied
    | Allocator
    | Program
    | Dropped
    | Queue
    | Steered
    | KernelError
    | Weights
    | Checkpointing
    | Course
    | Planned
)
