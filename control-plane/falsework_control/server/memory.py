"""How the long-lived programs use memory."""

import ctypes
import gc

_M_ARENA_MAX = -8


def share_one_heap() -> None:
    """For the start of a program, before it has threads.

    glibc would give threads up to eight heaps for each core, and each heap keeps the room of the
    largest request that it has seen. Python runs one thread at a time, so they gain it nothing.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


def settle() -> None:
    """What start-up made lives for good. The collector would stall work to walk it again."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)
