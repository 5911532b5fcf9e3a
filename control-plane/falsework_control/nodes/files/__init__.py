"""Node files, as people and spreadsheets save them. The format is told from the content."""

from falsework_control.nodes.files import lists, tables
from falsework_control.nodes.files.decoding import decode
from falsework_control.nodes.files.rows import FileError, NodeFile, Row

__all__ = ["FileError", "NodeFile", "Row", "read"]


def read(content: bytes) -> NodeFile:
    text, warnings = decode(content)
    found = lists.read(text) if lists.resembles(text) else tables.read(text)
    if not found.rows:
        raise FileError("The file lists no node.")
    found.warnings[:0] = warnings
    return found
