"""Reads a text file in the encodings that editors and spreadsheets write."""

from __future__ import annotations

import codecs
import gzip
import re
import zlib
from pathlib import Path

from .job import PrepareError

BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
CONTROL_CHARACTER = re.compile("[\x00-\x08\x0e-\x19]")


def read_text(path: Path) -> str:
    """The file's text, with every kind of line end as a newline."""
    data = path.read_bytes()
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.decompress(data)
        except (OSError, EOFError, zlib.error) as error:
            raise PrepareError(f"{path}: the gzip file is damaged or cut short.") from error
    if data.startswith(WORKBOOK_SIGNATURES):
        raise PrepareError(f"{path}: this is a workbook or a zip archive. Save the data as CSV.")
    encoding = encoding_of(data)
    text = data.decode(encoding, "replace")
    start = text[:4096]
    if len(CONTROL_CHARACTER.findall(start)) > len(start) / 50:
        raise PrepareError(f"{path}: this is not a text, CSV, JSON Lines or Parquet file.")
    if "\ufffd" in text:
        require_encoding(path, data, encoding)
    text = text.replace("\x00", "")
    # Joined files have marks in the middle, and DOS programs end a file with Ctrl-Z.
    return text.replace("\ufeff", "").replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def encoding_of(data: bytes) -> str:
    for mark, encoding in BYTE_ORDER_MARKS.items():
        if data.startswith(mark):
            return encoding
    start = data[:4096]
    for offset, encoding in enumerate(["utf-16-be", "utf-16-le"]):
        if start[offset::2].count(0) > len(start) / 4:
            return encoding
    # Windows-1252 text hardly ever holds a valid UTF-8 sequence by chance.
    as_utf8 = data.decode("utf-8", "ignore")
    return "cp1252" if as_utf8.isascii() and not data.isascii() else "utf-8"


def require_encoding(path: Path, data: bytes, encoding: str) -> None:
    try:
        data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise PrepareError(f"{path}, line {line}: the text is damaged or mixes encodings. Save it as UTF-8.") from error
