"""A benchmark's result, from the figures of each of its rounds."""

import statistics
from typing import Any


def medians(rounds: list[dict[str, float]]) -> dict[str, Any]:
    figures = {name: round(statistics.median(it[name] for it in rounds), 3) for name in rounds[0]}
    return {"figures": figures, "rounds": rounds}
