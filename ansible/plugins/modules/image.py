#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: image
short_description: Import and manage an image
version_added: 0.1.0
author: The Falsework authors (!UNKNOWN)
description:
  - A source whose checksum is not that of the newest version is imported as a new version. A URL
    without O(checksum) is imported only if there is no such image yet.
extends_documentation_fragment:
  - falsework.cloud.api
  - falsework.cloud.api.module
options:
  name:
    description: Its name.
    type: str
    required: true
  file:
    description: A disk image on the host that runs the module.
    type: path
  url:
    description: Or one that the control plane downloads.
    type: str
  checksum:
    description: A digest, or the path or URL of a checksum file. For O(file), the file's own
      SHA-256 by default.
    type: str
  description:
    description: Free text.
    type: str
  visibility:
    description: Who may use it. Only operators make an image public.
    type: str
    choices: [private, shared, public]
  shared_with:
    description: The names of all other projects that may use it.
    type: list
    elements: str
  timeout:
    description: The most seconds to wait.
    type: int
    default: 3600
  state:
    description: Whether it should exist.
    type: str
    choices: [present, absent]
    default: present
"""

EXAMPLES = """
- name: Import Debian
  falsework.cloud.image:
    name: debian
    file: debian-12-generic-amd64.qcow2
    checksum: SHA512SUMS
"""

RETURN = """
image:
  description: The API's object. Null if there is none, as in check mode before it is made.
  type: dict
  returned: success
"""

import hashlib
import re
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ..module_utils.api import Json
from ..module_utils.resource import Resource
from ..module_utils.task import Refusal

with suppress(ImportError):
    from falsework import image_files

OPTIONS = {
    "name": {"type": "str", "required": True},
    "file": {"type": "path"},
    "url": {"type": "str", "no_log": True},
    "checksum": {"type": "str"},
    "description": {"type": "str"},
    "visibility": {"type": "str", "choices": ["private", "shared", "public"]},
    "shared_with": {"type": "list", "elements": "str"},
    "timeout": {"type": "int", "default": 3600},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
}


class Image(Resource):
    noun, collection = "image", "images"
    changeable = ("description", "visibility", "shared_with")
    unordered = ("shared_with",)

    @cached_property
    def checksum(self) -> str | None:
        if self.params["checksum"]:
            return image_files.checksum_text(self.params["checksum"])
        return self._digest("sha256") if self.params["file"] else None

    def differences(self, found: Json) -> Json:
        newer = {} if self._is_current(found) else {"version": "the next"}
        return super().differences(found) | newer

    def create(self, wish: Json) -> Json:
        if not self.given("file", "url"):
            raise Refusal(f"There is no image {wish['name']} yet. Give file or url.")
        return super().update({"id": self._import()}, self.given(*self.changeable))

    def update(self, found: Json, changes: Json) -> Json:
        if "version" in changes:
            self._import()
        return super().update(
            found, self.given(*changes.keys() - {"version"}) | self._audience(changes)
        )

    def _audience(self, changes: Json) -> Json:
        """The API takes the two together."""
        names = ("visibility", "shared_with")
        return self.given(*names) if changes.keys() & set(names) else {}

    def _is_current(self, found: Json) -> bool:
        if not (self.params["file"] or (self.params["url"] and self.params["checksum"])):
            return True
        newest = self.api.get("images", found["id"], "versions", str(found["version"]))
        if not newest["checksum"]:
            return False
        algorithm, digest = newest["checksum"].split(":")
        if self.params["file"]:
            return bool(newest["checksum"] == self._digest(algorithm))
        lines = str(self.checksum).lower().splitlines()
        # A checksum file lists the other images of a release too.
        name = unquote(urlsplit(self.params["url"]).path).rpartition("/")[2].lower()
        own = [line for line in lines if name in re.split(r"[\s*()/]", line)]
        return any(digest in line for line in own or lines)

    def _digest(self, algorithm: str) -> str:
        with Path(self.params["file"]).open("rb") as file:
            return f"{algorithm}:{hashlib.file_digest(file, algorithm).hexdigest()}"

    def _import(self) -> str:
        name, deadline = self.params["name"], time.monotonic() + self.params["timeout"]

        def mind_the_time(job: Json) -> None:
            if time.monotonic() > deadline:
                self.api.post("image-imports", job["id"], "cancel")
                raise Refusal(
                    f"The import was still {job['state']} at the timeout, and was cancelled."
                )

        if self.params["url"]:
            wish = {"name": name, "url": self.params["url"], "checksum": self.checksum}
            job = self.api.post("image-imports", json=wish)
            job = image_files.follow(self.api, job, None, mind_the_time)
        else:
            with image_files.open_source(Path(self.params["file"])) as source:
                job = image_files.begin_upload(self.api, source, name, self.checksum)
                job = image_files.follow(self.api, job, source, mind_the_time)
        for warning in job["warnings"]:
            self.module.warn(warning)
        return str(job["image_id"])


def main() -> None:
    Image.run(OPTIONS, mutually_exclusive=[("file", "url")])


if __name__ == "__main__":
    main()
