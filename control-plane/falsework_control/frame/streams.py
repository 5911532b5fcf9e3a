"""Long responses. Under ASGI, Django would read a blocking iterator whole before sending it."""

from collections.abc import AsyncIterator, Iterable, Iterator

from asgiref.sync import sync_to_async


async def piecewise(pieces: Iterable[bytes]) -> AsyncIterator[bytes]:
    iterator: Iterator[bytes] = iter(pieces)
    advance = sync_to_async(lambda: next(iterator, None))
    while (piece := await advance()) is not None:
        yield piece
