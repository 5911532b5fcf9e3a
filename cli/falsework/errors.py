"""What can go wrong, in sentences fit to show a user."""

from typing import Any

import httpx


class FalseworkError(Exception):
    """The command prints it on standard error and exits with 1."""


class Unreachable(FalseworkError):
    """The API gave no answer."""


class ApiError(FalseworkError):
    """The API answered with a problem."""

    def __init__(self, response: httpx.Response) -> None:
        self.status = response.status_code
        try:
            self.problem: dict[str, Any] = dict(response.json())
        except (ValueError, TypeError):
            self.problem = {}
        self.code: str = self.problem.get("code", "unknown")
        detail = self.problem.get("detail") or (
            f"{response.url.host} answered {self.status} {response.reason_phrase}, "
            "and not as the Falsework API does."
        )
        faults = [
            f"\n  {fault['field']}: {fault['message']}"
            for fault in self.problem.get("errors", [])
            if fault["message"] not in detail
        ]
        super().__init__(detail + "".join(faults))
