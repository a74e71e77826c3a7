"""Makes the Linux wheel from the pure one and an installed tree, which pip unpacks into the environment's prefix.

Usage: linux_wheel.py PURE_WHEEL TREE OUTPUT_FOLDER
"""

from __future__ import annotations

import base64
import hashlib
import platform
import sys
import zipfile
from pathlib import Path


def entries(pure: Path, tree: Path, stem: str, tag: str) -> dict[str, tuple[bytes, int]]:
    """Content and mode, by name."""
    with zipfile.ZipFile(pure) as wheel:
        files = {name: (wheel.read(name), 0o100644) for name in wheel.namelist() if not name.endswith("/RECORD")}
    description = f"Wheel-Version: 1.0\nGenerator: stepscope\nRoot-Is-Purelib: false\nTag: {tag}\n"
    files[f"{stem}.dist-info/WHEEL"] = (description.encode(), 0o100644)
    for path in sorted(tree.rglob("*")):
        if path.is_file():
            files[f"{stem}.data/data/{path.relative_to(tree)}"] = (path.read_bytes(), path.stat().st_mode)
    return files


def record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def main(pure: Path, tree: Path, folder: Path) -> None:
    stem = "-".join(pure.name.split("-")[:2])
    tag = f"py3-none-manylinux_{platform.libc_ver()[1].replace('.', '_')}_{platform.machine()}"
    files = entries(pure, tree, stem, tag)
    record = f"{stem}.dist-info/RECORD"
    listing = "".join(record_line(name, content) for name, (content, _) in files.items()) + f"{record},,\n"
    files[record] = (listing.encode(), 0o100644)
    with zipfile.ZipFile(folder / f"{stem}-{tag}.whl", "w") as wheel:
        for name, (content, mode) in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = mode << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
