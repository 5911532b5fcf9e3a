"""Reads CSV and its kin: any usual separator, with titles, notes and empty rows around it."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from falsework_control.nodes.files.rows import REQUIRED, FileError, NodeFile, Row, columns_of

SEPARATORS = ",;\t|"
ROWS_BEFORE_HEADER = 100

_MONTH = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_MANGLED = {
    "a number in scientific form": r"\d([.,]\d+)?[Ee][+-]\d{2,3}",
    "an error": r"#(NAME\?|REF!|VALUE!|DIV/0!|NUM!|NULL!|N/A|#{3,})|Err:5\d\d",
    "a date": rf"\d\d?-{_MONTH}(-\d\d+)?|{_MONTH}-\d\d|\d\d?/\d\d?/\d{{4}}|[\d-]{{10}} 00:00:00",
}
_KEPT_AS_TEXT = re.compile(r'="(.*)"')
_INVISIBLE = "\u200b\u200e\u200f\u2060"


@dataclass(frozen=True)
class Header:
    separator: str
    number: int
    headings: list[str]
    columns: list[str | None]

    @property
    def missing(self) -> list[str]:
        return [column for column in REQUIRED if column not in self.columns]


def read(text: str) -> NodeFile:
    header = _find_header(text)
    found = NodeFile("row")
    pairs = zip(header.headings, header.columns, strict=True)
    if ignored := [repr(heading[:100]) for heading, column in pairs if heading and not column]:
        found.warnings.append(f"These columns are ignored: {', '.join(ignored[:20])}.")
    for number, cells in _records(text, header.separator):
        filled = [cell for cell in cells if cell]
        if number == header.number or not filled:
            continue
        if number < header.number or _is_note(filled):
            if len(filled) >= len(REQUIRED):
                found.warnings.append(f"Row {number} is skipped: a comment, or above the header.")
        elif columns_of(cells) != header.columns:
            found.add(_row(number, cells, header))
    return found


def _records(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    number = 0
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for number, cells in enumerate(reader, 1):
            yield number, [cell.strip().strip(_INVISIBLE).strip() for cell in cells]
    except csv.Error:
        raise FileError(f"Row {number + 1} is too long. Is a quotation mark unclosed?") from None


def _find_header(text: str) -> Header:
    start = text[: csv.field_size_limit() - 1]
    candidates = [
        Header(separator, number, cells, columns_of(cells))
        for separator in SEPARATORS
        for number, cells in islice(_records(start, separator), ROWS_BEFORE_HEADER)
    ]
    best = min(candidates, key=lambda header: len(header.missing), default=None)
    if best is None or len(best.missing) > len(REQUIRED) - 2:
        raise FileError(f"The file has no header row that names {', '.join(REQUIRED)}.")
    if best.missing:
        raise FileError(f"The header in row {best.number} has no {' or '.join(best.missing)}.")
    for column in filter(None, best.columns):
        if best.columns.count(column) > 1:
            raise FileError(f"The header in row {best.number} has two columns for {column}.")
    return best


def _is_note(filled: list[str]) -> bool:
    """A comment, the rule under a header, or a sentence or a total beneath the table."""
    first = filled[0]
    is_comment = first.startswith(("#", "//")) and not _damage(first)
    is_rule = all(re.fullmatch(r"[-=:+]{3,}", cell) for cell in filled)
    is_total = len(filled) <= 2 and first.casefold().rstrip(":") in ("total", "sum", "count")
    is_sentence = len(filled) == 1 and " " in first and not re.search(r"([,;\t|].*){3}", first)
    return is_comment or is_rule or is_total or is_sentence


def _row(number: int, cells: list[str], header: Header) -> Row:
    row = Row(number)
    for column, cell in zip(header.columns, cells, strict=False):
        if not (column and cell):
            continue
        if literal := _KEPT_AS_TEXT.fullmatch(cell):
            cell = literal[1].replace('""', '"')
        elif damage := _damage(cell):
            shown = "The value" if column == "bmc_password" else repr(cell)
            row.faults[column] = (
                f"{shown} is {damage}, as a spreadsheet leaves one. Format the column as text and"
                ' type the value again; if it is right, write it as ="VALUE".'
            )
        elif "\n" in cell and column not in ("bmc_ca", "tags"):
            row.faults[column] = "The value has a line break. Is a quotation mark unclosed?"
        row.cells[column] = cell
    width = max(index for index, heading in enumerate(header.headings, 1) if heading)
    if any(cells[width:]):
        # Every cell may have slid sideways, a piece of a password among them, so none is shown.
        message = f"The row is wider than the header. Quote values that hold {header.separator!r}."
        return Row(number, faults={"": message})
    return row


def _damage(cell: str) -> str | None:
    return next((kind for kind, pattern in _MANGLED.items() if re.fullmatch(pattern, cell)), None)
