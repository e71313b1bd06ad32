"""What an input can show. A cause states which of these it needs, and never asks what kind an input is."""

from enum import Flag, auto


class Shows(Flag):
    BLOCKS = auto()  # each allocation, with its stack
    HOLDERS = auto()  # the variables that keep the blocks
    INFERRED_OWNERS = auto()  # from stacks and lifetimes, in place of holders
    SHAPES = auto()
    HOST = auto()
    DRIVER = auto()  # a card's size, its contexts and its other processes
    RESERVE = auto()  # what an allocator took from the driver
    CLOCK = auto()  # times are seconds, and not only an order
    ENDING = auto()  # how the job ended
    # In a text.
    MESSAGE = auto()  # that memory ran out
    GPU_MESSAGE = auto()
    HOST_MESSAGE = auto()  # of the host's memory, or of shared memory
    FULL_POOL = auto()  # and no allocator's own cap was the reason
    TABLE = auto()  # of nvidia-smi


PROFILE = Shows.BLOCKS | Shows.INFERRED_OWNERS
SNAPSHOT = PROFILE | Shows.RESERVE
RECORDING = (
    Shows.BLOCKS | Shows.HOLDERS | Shows.SHAPES | Shows.HOST | Shows.DRIVER | Shows.RESERVE | Shows.CLOCK | Shows.ENDING
)
