"""From bytes to text."""

import codecs
import re

from falsework_control.nodes.files.rows import FileError

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook or a ZIP archive. Save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Save the sheet as CSV",
    b"\x1f\x8b": "compressed. Unpack it first",
    b"{\\rtf": "rich text. Save it as plain text",
    b"%PDF": "a PDF. Save the sheet as CSV",
}
_END_OF_FILE = "\x1a"


def decode(content: bytes) -> tuple[str, list[str]]:
    """The text, with every line ending in a line feed, and any warning about it."""
    for magic, kind in _NOT_TEXT.items():
        if content.startswith(magic):
            raise FileError(f"The file is {kind}.")
    encoding, warnings = _declared_encoding(content), []
    try:
        text = content.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        if encoding:
            raise FileError(f"The file is not valid {encoding} at byte {error.start}.") from None
        text = content.decode("cp1252", errors="replace")
        warnings.append("The file is not UTF-8, so it was read as Windows-1252.")
    text = re.sub(r"\r*\n|\r", "\n", text.replace("\ufeff", "").rstrip(_END_OF_FILE))
    if "\0" in text:
        raise FileError("The file is not text.")
    # Text that was copied from a wiki may keep its fences. Their lines still count.
    return re.sub(r"(?m)^```\w* *$", "", text), warnings


def _declared_encoding(content: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if content.startswith(mark):
            return encoding
    # UTF-16 without a mark still shows in the zero halves of its first letters.
    match [byte == 0 for byte in content[:4]]:
        case [False, True, False, True]:
            return "utf-16-le"
        case [True, False, True, False]:
            return "utf-16-be"
    return None
