"""Runs clang-tidy on one unity file a target, and remembers clean results by content.

Most of clang-tidy's time goes to library headers, so a target's sources are read together. Nothing needs to
be built first.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import re
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

CLANG_TIDY = "clang-tidy-16"
SOURCE_FOLDERS = ("app", "core", "tests", "ui")


@dataclass
class Unit:
    """The sources of one target."""

    name: str
    compiler: str
    flags: list[str]
    prelude: list[str]
    sources: list[Path] = field(default_factory=list)


@dataclass
class Result:
    files: set[Path]
    complaints: str


def unit_for(name: str, command: list[str]) -> Unit:
    """Keeps the flags that decide what the code means. GCC's precompiled header becomes plain includes."""
    flags = [word for word in command if word.startswith(("-D", "-I", "-std=", "-fPIC")) and word != "-DNDEBUG"]
    prelude = []
    for word, path in zip(command, command[1:]):
        if word == "-isystem":
            flags += [word, path]
        elif word == "-include":
            prelude += re.findall(r"^#include .*", Path(path).read_text(), re.MULTILINE)
    return Unit(name, command[0], flags, prelude)


def sources_in(compiled: Path) -> list[Path]:
    """CMake's own unity files stand for the sources that they include."""
    if compiled.parent.name != "Unity":
        return [compiled.resolve()]
    return [Path(name).resolve() for name in re.findall(r'#include "(.*)"', compiled.read_text())]


class Linter:
    def __init__(self, root: Path, build: Path, cache: Path) -> None:
        self.root = root
        self.build = build
        self.cache = cache
        self.files = {
            path for folder in SOURCE_FOLDERS for path in (root / folder).rglob("*") if path.suffix in (".cpp", ".h")
        }
        version = subprocess.run([CLANG_TIDY, "--version"], check=True, capture_output=True).stdout
        self.tool = version.splitlines()[0] + (root / ".clang-tidy").read_bytes() + Path(__file__).read_bytes()

    def units(self, wanted: list[str]) -> list[Unit]:
        """A source that several targets compile is checked with the first."""
        units: dict[str, Unit] = {}
        remaining = set(self.files)
        paths = [self.root / name for name in wanted]
        for entry in json.loads((self.build / "compile_commands.json").read_text()):
            target = re.findall(r"-o \S*CMakeFiles/([^/]+)\.dir/", entry["command"])[0]
            for source in sources_in(Path(entry["file"])):
                if source in remaining and (not wanted or target in wanted or any(map(source.is_relative_to, paths))):
                    remaining.remove(source)
                    if target not in units:
                        units[target] = unit_for(target, shlex.split(entry["command"]))
                    units[target].sources.append(source)
        return sorted(units.values(), key=lambda unit: -len(unit.sources))

    def write_unity_file(self, unit: Unit) -> Path:
        folder = self.build / "lint" / unit.name
        folder.mkdir(parents=True, exist_ok=True)
        lines = list(unit.prelude)
        for source in sorted(unit.sources):
            # Qt's generated code is not ours to check, and need not exist yet.
            (folder / f"{source.stem}.moc").touch()
            lines.append(f'#include "{source}" // NOLINT(bugprone-suspicious-include)')
        unity = folder / "unity.cpp"
        unity.write_text("\n".join(lines) + "\n")
        return unity

    def fingerprint(self, flags: list[str], included: list[Path]) -> str:
        digest = hashlib.sha256(self.tool + str(flags).replace(str(self.root), "").encode())
        for path in included:
            if not path.is_relative_to(self.build):
                digest.update(str(path).removeprefix(str(self.root)).encode() + path.read_bytes())
        return digest.hexdigest()

    def check(self, unit: Unit) -> Result:
        start = time.monotonic()
        unity = self.write_unity_file(unit)
        flags = [f"-I{unity.parent}", *unit.flags]
        scan = subprocess.run([unit.compiler, *flags, "-M", str(unity)], capture_output=True, text=True)
        if scan.returncode != 0:
            return Result(set(unit.sources), scan.stderr)
        included = [Path(word).resolve() for word in shlex.split(scan.stdout.replace("\\\n", " "))[1:]]
        passed = self.cache / self.fingerprint(flags, included)
        if passed.exists():
            return Result(set(included), "")
        ours = f"^{re.escape(str(self.root))}/({'|'.join(SOURCE_FOLDERS)})/"
        options = [f"--config-file={self.root / '.clang-tidy'}", f"--header-filter={ours}", "--quiet"]
        tidy = subprocess.run([CLANG_TIDY, *options, str(unity), "--", *flags], capture_output=True, text=True)
        print(f"{unit.name}: {len(unit.sources)} sources, {time.monotonic() - start:.0f} s", flush=True)
        if tidy.returncode != 0:
            return Result(set(included), tidy.stdout or tidy.stderr or f"{CLANG_TIDY} crashed on {unit.name}")
        self.cache.mkdir(parents=True, exist_ok=True)
        passed.touch()
        return Result(set(included), "")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wanted", nargs="*", help="targets, folders or source files; everything by default")
    parser.add_argument("--root", type=Path, default=Path(__file__).parents[2])
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    root = options.root.resolve()
    linter = Linter(root, (root / "build").resolve(), options.cache)
    units = linter.units(options.wanted)
    if not units:
        parser.error("no source of the configured build matches")
    # A few named parts are checked one at a time, which keeps the machine free for other work.
    with ThreadPoolExecutor(1 if options.wanted else options.jobs) as pool:
        results = list(pool.map(linter.check, units))
    complaints = [result.complaints for result in results if result.complaints]
    if not options.wanted:
        unread = linter.files.difference(*(result.files for result in results))
        complaints += [f"{path}: no target compiles or includes this file" for path in sorted(unread)]
    print("\n".join(complaints) or f"clang-tidy found nothing in {len(units)} targets.")
    return 1 if complaints else 0


if __name__ == "__main__":
    sys.exit(main())
