"""Long responses. Under ASGI, Django would read a blocking iterator whole before sending it."""

from collections.abc import AsyncIterator, Iterable

from asgiref.sync import sync_to_async


def piecewise(pieces: Iterable[bytes]) -> AsyncIterator[bytes]:
    iterator = iter(pieces)
    advance = sync_to_async(lambda: next(iterator, None))

    async def relay() -> AsyncIterator[bytes]:
        while (piece := await advance()) is not None:
            yield piece

    return relay()
