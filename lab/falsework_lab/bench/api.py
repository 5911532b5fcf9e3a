"""How long a page of nodes or instances takes, with 1,000 of each and then with 10,000.

One client asks the lab's real API for pages of 100, at random places in each of several lists.
The figure is that of the slowest list.
"""

import random
import statistics
import sys
import time
from dataclasses import dataclass
from typing import Any

from falsework.client import Client
from falsework_lab.errors import LabError
from falsework_lab.lab import Lab

SMALL, LARGE = 1_000, 10_000
PAGE = 100
SAMPLES = 200


@dataclass(frozen=True)
class Listing:
    api: Client
    path: str
    filters: dict[str, str]

    def page(self, cursor: str) -> tuple[float, Any]:
        """The milliseconds until its last byte, and the page."""
        query = {"limit": PAGE, "cursor": cursor, **self.filters}
        started = time.perf_counter()
        response = self.api.request("GET", self.path, params=query)
        return (time.perf_counter() - started) * 1000, response.json()

    def cursors(self) -> list[str]:
        """Where each full page begins. Walking the list also warms the server."""
        found, cursor = [], ""
        while cursor is not None:
            _, page = self.page(cursor)
            if len(page["items"]) == PAGE:
                found.append(cursor)
            cursor = page["next_cursor"]
        if not found:
            raise LabError(f"The list of {self.path} has no full page.")
        return found


def measure() -> dict[str, Any]:
    with Lab.temporary(settings={"FALSEWORK_RATE_LIMIT": "1000000"}) as lab:
        stop_acting(lab)
        tenant = Client(lab.plan.url, lab.api.post("tokens", json={"role": "viewer"})["token"])
        listings = {
            "nodes": Listing(lab.api, "nodes", {}),
            "nodes of a zone": Listing(lab.api, "nodes", {"zone": "zone-1"}),
            "nodes by tag": Listing(lab.api, "nodes", {"tag": "ssd"}),
            "nodes by search": Listing(lab.api, "nodes", {"search": "7"}),
            "instances": Listing(lab.api, "instances", {}),
            "instances by phase": Listing(lab.api, "instances", {"phase": "streaming"}),
            "instances, newest first": Listing(lab.api, "instances", {"sort": "-created_at"}),
            "instances of a tenant": Listing(tenant, "instances", {}),
        }
        small, large = (_p95s(lab, listings, count) for count in (SMALL, LARGE))
    return {
        "figures": {
            "list_p95_ms": max(large.values()),
            "growth_10x": round(max(large.values()) / max(small.values()), 2),
        },
        "p95_ms": {name: {SMALL: small[name], LARGE: large[name]} for name in listings},
    }


def stop_acting(lab: Lab) -> None:
    """For a fleet that is only rows."""
    for service in ("worker", "ironic", "boot", "aoe"):
        lab.centre.kill_service(service, restart=False)


def grow_fleet(lab: Lab, count: int) -> None:
    lab.run(sys.executable, "-m", "falsework_lab.bench._fleet", str(count))


def _p95s(lab: Lab, listings: dict[str, Listing], count: int) -> dict[str, float]:
    print(f"Listing {count} nodes and instances", file=sys.stderr)
    grow_fleet(lab, count)

    chance = random.Random(count)
    cursors = {name: listing.cursors() for name, listing in listings.items()}
    times: dict[str, list[float]] = {name: [] for name in listings}
    # In turns, so that a busy moment of the host falls on all lists alike.
    for _ in range(SAMPLES):
        for name, listing in listings.items():
            times[name].append(listing.page(chance.choice(cursors[name]))[0])
    return {name: round(statistics.quantiles(ms, n=20)[-1], 1) for name, ms in times.items()}
