#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: node_import
short_description: Enrol the nodes of a file
version_added: 0.1.0
author: The Falsework authors (!UNKNOWN)
description:
  - For operators. Each row creates a node, updates one or leaves it alone. If any row is refused,
    nothing is imported. No server is touched.
extends_documentation_fragment:
  - falsework.cloud.api
  - falsework.cloud.api.module
options:
  file:
    description: A CSV, TSV, YAML or JSON node file on the host that runs the module.
    type: path
  content:
    description: Or its text, as C(lookup) gives it for a file in a vault.
    type: str
  wait:
    description: Whether to wait until each BMC has been tried, and to fail if one has failed.
    type: bool
    default: true
  timeout:
    description: The most seconds to wait.
    type: int
    default: 1800
"""

EXAMPLES = """
- name: Enrol a rack
  falsework.cloud.node_import:
    file: rack-a7.csv
"""

RETURN = """
rows:
  description: For each row its C(name), its C(fate) and the columns that it C(changes).
  type: list
  returned: success
"""

from pathlib import Path

from ..module_utils.task import Refusal, Task

OPTIONS = {
    "file": {"type": "path"},
    "content": {"type": "str", "no_log": True},
    "wait": {"type": "bool", "default": True},
    "timeout": {"type": "int", "default": 1800},
}


class NodeImport(Task):
    def work(self) -> None:
        file, is_dry = self.params["file"], self.module.check_mode
        content = Path(file).read_bytes() if file else self.params["content"].encode()
        reply = self.api.request(
            "POST", "node-imports", params={"dry_run": is_dry}, content=content
        )
        report = reply.json()
        rows = self.result["rows"] = report["rows"]
        for warning in report["warnings"]:
            self.module.warn(warning)
        if faults := [
            f"Row {row['row']}, {fault['column']}: {fault['message']}"
            for row in rows
            for fault in row["errors"]
        ]:
            raise Refusal("\n".join(faults))
        for row in rows:
            if row["fate"] != "unchanged":
                self.note_change({}, {row["name"]: " ".join([row["fate"], *row["changes"]])})
        if self.params["wait"] and not is_dry:
            self.wait(
                "the checks of the BMCs", lambda: self._are_checked({row["name"] for row in rows})
            )

    def _are_checked(self, names: set[str]) -> bool:
        nodes = [node for node in self.api.list("nodes") if node["name"] in names]
        if any(node["bmc_unchecked"] or node["state"] == "verifying" for node in nodes):
            return False
        if faults := [
            f"{node['name']}: {node['bmc_error']}" for node in nodes if node["bmc_error"]
        ]:
            raise Refusal("\n".join(["The nodes are recorded, but some BMCs failed.", *faults]))
        return True


def main() -> None:
    NodeImport.run(
        OPTIONS, mutually_exclusive=[("file", "content")], required_one_of=[("file", "content")]
    )


if __name__ == "__main__":
    main()
