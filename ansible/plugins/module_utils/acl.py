"""Brings an ACL to what a task asks for."""

from __future__ import annotations

from contextlib import suppress

from .api import Json
from .task import Refusal, Task

with suppress(ImportError):
    from falsework.errors import ApiError

Grants = dict[str, str]
"""Each principal's rights."""


class Acl(Task):
    route: str

    def work(self) -> None:
        before, wanted = self._read(), self._wanted()
        self.result["grants"] = before
        if self._plain(before) == self._plain(wanted):
            return
        if not self.module.check_mode:
            acl = [{"principal": who, "rights": what} for who, what in (wanted or {}).items()]
            body = {"acl": None if wanted is None else acl}
            wanted = _grants(self.api.put(*self._path, json=body, **self._query))
        self.result["grants"] = wanted
        self.note_change({"grants": before}, {"grants": wanted})

    @property
    def _path(self) -> tuple[str, ...]:
        return ("branches", self.params["branch"], self.route)

    @property
    def _query(self) -> Json:
        return {"path": self.params.get("path")}

    def _read(self) -> Grants | None:
        try:
            return _grants(self.api.get(*self._path, **self._query))
        except ApiError as error:
            # In check mode, the branch may be one that an earlier task would have made.
            is_missing = error.code in ("not-found", "no-such-file")
            if is_missing and (self.module.check_mode or self._wanted() is None):
                return None
            raise

    def _wanted(self) -> Grants | None:
        if self.params.get("state") == "absent":
            return None
        for principal, rights in self.params["grants"].items():
            if not isinstance(rights, str):
                raise Refusal(
                    f"The rights of {principal} must be letters, not {rights!r}. "
                    "Put them in quotes: YAML takes no and on for booleans."
                )
        return dict(self.params["grants"])

    def _plain(self, grants: Grants | None) -> set[tuple[str, frozenset[str]]] | None:
        if grants is None:
            return None
        return {(self._named(str(who)), frozenset(rights)) for who, rights in grants.items()}

    def _named(self, principal: str) -> str:
        kind, _, reference = principal.partition(":")
        if kind == "project" and (project := self.get("projects", reference)):
            return f"project:{project['name']}"
        return principal.lower() if kind == "user" else principal


def _grants(answer: Json) -> Grants | None:
    acl = answer["acl"]
    return None if acl is None else {grant["principal"]: grant["rights"] for grant in acl}
