"""Fails on an include in core/ that core/layers.txt does not allow."""

from __future__ import annotations

import re
import sys
from pathlib import Path


def allowed_includes(table: str) -> dict[str, set[str]]:
    """For each layer, the folders and single headers that it may include. A layer follows those that it uses."""
    allowed: dict[str, set[str]] = {}
    for name, uses in re.findall(r"^(\w+):(.*)", table, re.MULTILINE):
        allowed[name] = {name} if name == "base" else {name, "base", "run"}
        for used in uses.split():
            allowed[name] |= {used} if "/" in used else allowed[used]
    return allowed


def upward_includes(root: Path) -> list[str]:
    allowed = allowed_includes((root / "core/layers.txt").read_text())
    complaints = []
    for source in sorted(path for path in (root / "core").rglob("*") if path.suffix in (".cpp", ".h")):
        layer = source.relative_to(root).parts[1]
        permitted = {f"core/{name}" for name in allowed.get(layer, ())}
        for header in re.findall(r'^#include (?:"|<(?=core/|ui/|app/|Q))([^">]+)', source.read_text(), re.MULTILINE):
            if not permitted & {header, "/".join(header.split("/")[:2])}:
                complaints.append(f"{source.relative_to(root)}: {layer} may not include {header}")
    return complaints


if __name__ == "__main__":
    sys.exit("\n".join(upward_includes(Path(__file__).parents[2])) or 0)
