"""Enrols the nodes of a file: all of them, or none."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from falsework_control.events import timeline
from falsework_control.frame.locks import lock_until_commit
from falsework_control.frame.problems import Conflict, Invalid, Problem
from falsework_control.frame.reconcilers import nudge
from falsework_control.nodes import enrolment, files
from falsework_control.nodes.files import cells
from falsework_control.nodes.inputs import NodeIn
from falsework_control.nodes.lifecycle import CHECK_SPACING
from falsework_control.nodes.models import Node
from falsework_control.nodes.schemas import Fate
from falsework_control.nodes.states import IDLE, NodeState

MAX_FILE_BYTES = 4 << 20
_FAULTS_IN_A_PROBLEM = 100


@dataclass
class Verdict:
    row: files.Row
    wish: NodeIn | None
    node: Node | None = None
    is_new: bool = False
    changes: enrolment.Columns = field(default_factory=dict)

    @property
    def fate(self) -> Fate:
        if self.row.faults:
            return "refused"
        return "create" if self.is_new else "update" if self.changes else "unchanged"


def run(content: bytes, *, dry_run: bool) -> dict[str, Any]:
    try:
        file = files.read(content)
    except files.FileError as error:
        raise Invalid(str(error), code="unreadable-file") from None
    verdicts = [Verdict(row, cells.interpret(row)) for row in file.rows]
    lock_until_commit("node import")
    _judge(verdicts, file.unit)
    fates = Counter(verdict.fate for verdict in verdicts)
    if not dry_run:
        if fates["refused"]:
            raise _refusal(verdicts, file.unit)
        _apply(verdicts)
    return {
        "dry_run": dry_run,
        "created": fates["create"],
        "updated": fates["update"],
        "unchanged": fates["unchanged"],
        "refused": fates["refused"],
        "warnings": file.warnings + _shared_bmcs(verdicts),
        "rows": [_describe(verdict) for verdict in verdicts],
    }


def _judge(verdicts: list[Verdict], unit: str) -> None:
    wishes = [verdict.wish for verdict in verdicts if verdict.wish]
    named = Node.objects.filter(name__in=[wish.name for wish in wishes])
    known = {node.name: node for node in named.select_for_update(no_key=True)}
    macs = Node.objects.filter(mac__in=[wish.mac for wish in wishes])
    owners = {mac: (name, f"Node {name}") for mac, name in macs.values_list("mac", "name")}
    first_rows: dict[str, Verdict] = {}
    for verdict in verdicts:
        if (wish := verdict.wish) is None:
            continue
        faults = verdict.row.faults
        first = first_rows.setdefault(wish.name, verdict)
        owner, place = owners.setdefault(wish.mac, (wish.name, f"{unit} {verdict.row.number}"))
        if first is not verdict:
            if first.wish != wish:
                faults["name"] = f"{unit.title()} {first.row.number} has this name too."
        elif owner != wish.name:
            faults["mac"] = f"{place[0].upper()}{place[1:]} has this MAC already."
        else:
            try:
                _plan(verdict, known.get(wish.name), wish.columns())
            except Problem as problem:
                faults.update(problem.errors)


def _plan(verdict: Verdict, node: Node | None, columns: enrolment.Columns) -> None:
    if node is None:
        verdict.node, verdict.is_new = enrolment.draft(columns), True
        return
    if node.state == NodeState.FORGETTING:
        raise Conflict("The node is being deleted; import it once it is gone.", field="name")
    verdict.node, verdict.changes = node, enrolment.differences(node, columns)
    if "bmc_address" in verdict.changes and node.state not in IDLE | {NodeState.VERIFYING}:
        # Sorting one column of a sheet is all it takes to aim an erase at another server.
        message = f"The node is {node.state}; if its BMC has moved, update the node by itself."
        raise Conflict(message, field="bmc_address")


def _apply(verdicts: list[Verdict]) -> None:
    work = [(verdict, verdict.node) for verdict in verdicts if verdict.fate != "unchanged"]
    Node.objects.bulk_create((node for verdict, node in work if node and verdict.is_new), 500)
    for position, (verdict, node) in enumerate(work):
        assert node
        if verdict.is_new:
            timeline.record(node, "created", "The node was imported.")
            nudge(node, after=position * CHECK_SPACING)
        else:
            enrolment.change(node, verdict.changes, check_after=position * CHECK_SPACING)


def _refusal(verdicts: list[Verdict], unit: str) -> Invalid:
    label = "column" if unit == "row" else "key"
    faults = [
        (f"{unit} {verdict.row.number}" + (f", {label} {column}" if column else ""), message)
        for verdict in verdicts
        for column, message in verdict.row.faults.items()
    ]
    count = f"{len(faults)} faults" if len(faults) > 1 else "a fault"
    return Invalid(
        f"The file has {count}, so nothing was imported.",
        code="refused-rows",
        errors=dict(faults[:_FAULTS_IN_A_PROBLEM]),
    )


def _shared_bmcs(verdicts: list[Verdict]) -> list[str]:
    names = defaultdict(set)
    for verdict in verdicts:
        if verdict.wish:
            names[verdict.wish.bmc_address].add(verdict.wish.name)
    return [
        f"{len(group)} nodes have the BMC {address}, and none can be commissioned while they do."
        for address, group in names.items()
        if len(group) > 1
    ]


def _describe(verdict: Verdict) -> dict[str, Any]:
    row = verdict.row
    return {
        "row": row.number,
        "name": "" if "name" in row.faults and not verdict.wish else row.cells.get("name", ""),
        "fate": verdict.fate,
        "changes": sorted(name.removesuffix("_hint") for name in verdict.changes),
        "errors": [{"column": name, "message": text} for name, text in row.faults.items()],
    }
