"""Turns a file's bytes into text."""

from __future__ import annotations

import gzip
import re
import zlib
from pathlib import Path

from .job import PrepareError, first_line

UNICODE = ["utf_8", "utf_16", "utf_32", "utf_16_le", "utf_16_be"]
# What Excel saves as CSV in these countries.
LANGUAGES = {
    "cp1252": "Western Windows-1252",
    "cp1251": "Cyrillic Windows-1251",
    "cp932": "Japanese Shift JIS",
    "gb18030": "Chinese GBK",
    "cp949": "Korean",
}
CODE_PAGES = list(LANGUAGES)
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
CONTROL_CHARACTER = re.compile("[\x00-\x08\x0e-\x19]")


def detected_encoding(path: Path, data: bytes) -> str:
    """Its ranking is by how tidy the text looks, so the detector's first answer is often wrong."""
    import charset_normalizer

    matches = charset_normalizer.from_bytes(
        data, cp_isolation=UNICODE + CODE_PAGES, threshold=10, preemptive_behaviour=False
    )
    texts = [match for match in matches if "\n" in str(match) or b"\n" not in data]
    readings = {name: match for match in texts for name in match.could_be_from_charset}
    if "utf_8" in readings and b"\0" not in data:
        return "utf_8"
    if texts and (b"\0" in data or texts[0].bom):
        return str(texts[0].encoding)
    western = readings.get("cp1252")
    looks_western = western and (western.chaos < 1 or len(re.findall(rb"[\x80-\xff]{4}", data)) < 5)
    if looks_western and data.decode("utf-8", "ignore").isascii():
        return "cp1252"
    possible = [name for name in CODE_PAGES[1:] if name in readings and readings[name].chaos < 0.25]
    with_language = [name for name in possible if readings[name].coherence > 0 and readings[name].chaos < 0.1]
    if len(with_language) == 1 and not looks_western:
        return with_language[0]
    raise PrepareError(
        f"{path}: this is not UTF-8 throughout, and its encoding is not certain. Name it with --encoding, such as "
        f"{' or '.join(map(code_page_label, possible or CODE_PAGES[:3]))}, or save the file as UTF-8."
    )


def code_page_label(name: str) -> str:
    return f"{name} ({LANGUAGES[name]})"


def read_text(path: Path, chosen_encoding: str) -> tuple[str, str]:
    """The file's text, with every kind of line end as a newline, and its encoding in words."""
    data = path.read_bytes()
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.decompress(data)
        except (OSError, EOFError, zlib.error) as error:
            raise PrepareError(f"{path}: the gzip file is damaged or cut short.") from error
    if data.startswith(WORKBOOK_SIGNATURES):
        raise PrepareError(f"{path}: this is a workbook or a zip archive. Save the data as CSV.")
    encoding = chosen_encoding or detected_encoding(path, data)
    try:
        text = data.decode(encoding)
    except (LookupError, UnicodeError) as error:
        raise PrepareError(f"{path}: it cannot be read with --encoding {encoding} ({first_line(error)}).") from error
    if len(CONTROL_CHARACTER.findall(text[:4096])) > len(text[:4096]) / 50:
        raise PrepareError(f"{path}: this is not text, or it is in an encoding that must be named with --encoding.")
    if not chosen_encoding:
        guess = (
            f"encoding guessed to be {code_page_label(encoding)}, which --encoding overrides"
            if encoding in LANGUAGES
            else ""
        )
        encoding = guess or encoding.upper().replace("_", "-")
    # Concatenated files have byte order marks in the middle, and DOS programs end a file with Ctrl-Z.
    return re.sub("\r\r\n|\r\n?", "\n", re.sub("[\x00\ufeff]", "", text)).rstrip("\x1a"), encoding
