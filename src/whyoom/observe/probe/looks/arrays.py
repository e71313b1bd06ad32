"""What a look needs to know of a framework's arrays."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Array:
    """One array. It can reach `viewed` of the `size` bytes in its storage."""

    role = "array"  # or "state", which is a parameter unless an optimizer holds it
    has_address = True  # otherwise `address` only tells it from others, and its block is found by size
    is_pooled = False  # cut from a block of the framework's own allocator, so it has none of its own
    is_pinned = False
    device: int | None = None  # the GPU that it is on
    gradient: Array | None = None
    more_shards: tuple[Array, ...] = ()  # on other devices
    graph: Any = None  # the head of its autograd graph
    age = 0  # orders graphs by when their head was made

    def __init__(self, address: int, size: int, viewed: int, shape: tuple[int, ...], dtype: str, library: str) -> None:
        self.address, self.size, self.viewed = address, size, viewed
        self.shape, self.dtype, self.library = shape, dtype, library


class Source:
    name = ""
    has_whole_pools = True  # whether the tap sees those pools alone, and none of the blocks in them

    def __init__(self) -> None:
        self.types: tuple[type, ...] = ()  # its arrays
        self.namespaces: dict[str, str | None] = {}  # attributes that hold further attributes, and their role
        self.owners: dict[type, str] = {}  # classes whose arrays all have one role
        self.owners_code: tuple[str, ...] = ()  # their folders, where a variable is just another name for those
        self.links: dict[str, str] = {}  # attributes of those classes whose arrays have another
        self.attributes: dict[str, str] = {}  # of any class, whose arrays all have one role
        self.compiled: tuple[type, ...] = ()  # functions that hold arrays; what is inside one has its name
        self.datasets: tuple[type, ...] = ()  # classes that hold samples
        self.roles: dict[int, str] = {}  # of arrays in the latest pass, by id
        self.arguments: set[int] = set()  # the ids of what the model was last called with

    def hidden_roots(self) -> list[tuple[str, object]]:
        """Objects that may be in no variable, such as the iterator of a `for` loop, each with a name."""
        return []

    def adopt(self) -> None:
        """Tell the tap of the blocks that its allocator had on the devices before a visit."""

    def is_busy(self) -> bool:
        """Whether the framework is in a state in which its arrays must be left alone."""
        return False

    def describe(self, value: Any) -> Array | None:
        raise NotImplementedError

    def allocators(self) -> list[tuple[int, int, int, int]]:
        """For each GPU on which it has a pool of its own: the index, the bytes in use, their peak, and any limit."""
        return []

    def programs(self) -> int:
        """How many it has compiled and keeps."""
        return 0

    def pinned(self) -> int:
        """Bytes of page-locked memory in its allocator, in use or cached. Asked before any array is described."""
        return 0

    def saved_by(self, head: Any, seen: dict[int, object]) -> list[Array]:
        """What a graph keeps for its backward pass, leaving out the nodes in `seen` and adding to them."""
        return []
