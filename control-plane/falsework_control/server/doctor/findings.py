from collections.abc import Sequence
from datetime import timedelta
from typing import Literal

from pydantic import BaseModel, Field

Status = Literal["ok", "warning", "failed"]
Subject = Literal["services", "dhcp", "mtu", "bmcs", "clocks", "space", "versions", "setup"]

GIB = 1 << 30
NAMES_SHOWN = 5
# A Date header has whole seconds, and an answer takes time.
CLOCK_TOLERANCE = timedelta(seconds=5)


class Finding(BaseModel):
    subject: Subject
    status: Status
    summary: str
    remedy: str = Field(description="Empty if all is well.")


def ok(subject: Subject, summary: str) -> Finding:
    return Finding(subject=subject, status="ok", summary=summary, remedy="")


def warning(subject: Subject, summary: str, remedy: str) -> Finding:
    return Finding(subject=subject, status="warning", summary=summary, remedy=remedy)


def failed(subject: Subject, summary: str, remedy: str) -> Finding:
    return Finding(subject=subject, status="failed", summary=summary, remedy=remedy)


def listed(names: Sequence[str]) -> str:
    more = len(names) - NAMES_SHOWN
    return ", ".join(names[:NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")


def see_log(service: str) -> str:
    return f"Start it, or read why it ends: journalctl --unit falsework@{service}"


def clock(whose: str, ahead: timedelta) -> Finding:
    if abs(ahead) <= CLOCK_TOLERANCE:
        return ok("clocks", f"The clock of {whose} agrees with the API's.")
    side = "ahead of" if ahead > timedelta() else "behind"
    summary = f"The clock of {whose} is {abs(ahead).total_seconds():.0f} s {side} the API's."
    return warning("clocks", summary, "Run NTP on both hosts: timedatectl set-ntp true")


def space(whose: str, free_bytes: int, remedy: str, *, wanted_gib: int) -> Finding:
    summary = f"{whose} has {free_bytes / GIB:,.1f} GiB free."
    if free_bytes >= wanted_gib * GIB:
        return ok("space", summary)
    return (failed if free_bytes < GIB // 2 else warning)("space", summary, remedy)
