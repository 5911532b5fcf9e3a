"""Brings one named resource to what a task asks for."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from typing import Any

from .api import Json
from .task import Refusal, Task

with suppress(ImportError):
    from falsework.errors import ApiError

LEAVING = ("deleting", "forgetting")


class Resource(Task):
    """An option that the task leaves out is left as it is."""

    noun: str
    collection: str
    changeable: Collection[str] = ()
    fixed: Collection[str] = ()
    """A difference in one of these fails the task: no module destroys in order to change."""
    initial: Collection[str] = ()
    """Sent when creating, and never compared."""
    unordered: Collection[str] = ()
    secret: Collection[str] = ()

    def work(self) -> None:
        found = self.result[self.noun] = self.find()
        if self.params["state"] == "absent":
            if found:
                self._remove(found)
            return
        found = self._change(found) if found else self._add()
        if found:
            self.result[self.noun] = found
            self.settle(found)

    def find(self) -> Json | None:
        """Only the project's own: a name may also mean something that is shared with it."""
        name = self.params["name"]
        try:
            for each in self.api.list(self.collection, search=name):
                if each["name"] == name and self.is_meant(each):
                    return each
        except ApiError as error:
            # In check mode, the project may be one that an earlier task would have made.
            may_lack_project = self.module.check_mode or self.params["state"] == "absent"
            if not (error.code == "not-found" and may_lack_project):
                raise
        return None

    def is_meant(self, candidate: Json) -> bool:
        return "project" not in candidate or candidate["project"] == self.project

    def differences(self, found: Json) -> Json:
        wish = self.given(*self.changeable, *self.fixed)
        return {name: value for name, value in wish.items() if not self.has(found, name, value)}

    def held(self, found: Json, name: str) -> Any:
        """What a diff shows as an option's old value."""
        return found.get(name)

    def has(self, found: Json, name: str, value: Any) -> bool:
        if name in self.unordered:
            return set(found[name]) == set(value)
        return bool(found[name] == value)

    def create(self, wish: Json) -> Json:
        return dict(self.api.post(self.collection, json=wish))

    def update(self, found: Json, changes: Json) -> Json:
        return dict(self.api.patch(self.collection, found["id"], json=changes))

    def delete(self, found: Json) -> None:
        self.api.delete(self.collection, found["id"])

    def lingers(self) -> bool:
        """Whether a delete takes time, which the task is to wait for."""
        return False

    def settle(self, found: Json) -> None:
        """Whatever follows once the resource exists with the right values. Minds check mode."""

    def refresh(self) -> Json:
        found = self.get(self.collection, self.result[self.noun]["id"])
        if found is None:
            raise Refusal(f"The {self.noun} was deleted meanwhile.")
        self.result[self.noun] = found
        return found

    def act(self, found: Json, action: str, state: str, body: Json | None = None) -> None:
        """Asks for an action that leads to `state`."""
        if not self.module.check_mode:
            self.result[self.noun] = self.api.post(self.collection, found["id"], action, json=body)
        self.note_change({"state": found["state"]}, {"state": state})

    def _add(self) -> Json | None:
        wish = self.given("name", *self.changeable, *self.fixed, *self.initial)
        created = None if self.module.check_mode else self.create(wish)
        self.note_change({}, self._shown(wish, "(hidden)"))
        return created

    def _change(self, found: Json) -> Json:
        changes = self.differences(found)
        if stuck := sorted(changes.keys() & set(self.fixed)):
            raise Refusal(
                f"{self.params['name']} exists with another {' and '.join(stuck)}, "
                "which cannot change. Remove it first, with state: absent."
            )
        if not changes:
            return found
        updated = found if self.module.check_mode else self.update(found, changes)
        before = {name: self.held(found, name) for name in changes}
        self.note_change(self._shown(before, "(hidden)"), self._shown(changes, "(changed)"))
        return updated

    def _remove(self, found: Json) -> None:
        is_live = not self.module.check_mode
        if found.get("state") not in LEAVING:
            if is_live:
                self.delete(found)
            names = ("name", *self.changeable, *self.fixed)
            self.note_change({name: found[name] for name in names if name in found}, {})
        if is_live and self.lingers():
            self.wait(f"{found['name']} to go", lambda: not self.get(self.collection, found["id"]))
        self.result[self.noun] = None

    def _shown(self, values: Json, mask: str) -> Json:
        return {name: mask if name in self.secret else value for name, value in values.items()}
