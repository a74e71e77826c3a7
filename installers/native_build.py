"""Builds the command line and the collector into a folder, for a wheel."""

from __future__ import annotations

import json
import os
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TOOLCHAIN = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "stepscope/toolchain"
PACKAGE_LIST = ROOT / "installers/requirements/toolchain.txt"

# The old minizip's package has no such file, and the newer one needs OpenSSL.
_MINIZIP_PC = "Name: minizip\nDescription: Zip files\nVersion: 1.2\nLibs: -L{0}/lib -lminizip\nCflags: -I{0}/include\n"
_CARRIED = (
    "libexpat",
    "libstdcxx",
    "zstd",
    "cli11",
    "fmt",
    "isa-l",
    "libsqlite",
    "libzlib",
    "minizip",
    "nlohmann_json",
    "pcre2",
    "simdjson",
    "utfcpp",
)


def _run(*command: object, environment: dict[str, str] | None = None) -> None:
    subprocess.run(list(map(str, command)), check=True, env=environment, stdin=subprocess.DEVNULL)


def _build(tree: Path, options: list[str], environment: dict[str, str]) -> None:
    off = [f"-DSTEPSCOPE_{part}=OFF" for part in ("DESKTOP", "WORKER", "TESTS")]
    jobs = min(len(os.sched_getaffinity(0)), 8)
    with tempfile.TemporaryDirectory() as folder:
        _run("cmake", "-S", ROOT, "-B", folder, *off, *options, environment=environment)
        _run("cmake", "--build", folder, "--parallel", jobs, environment=environment)
        _run("cmake", "--install", folder, "--prefix", tree, "--strip", environment=environment)


def build_with_system_libraries(tree: Path) -> None:
    """The result runs on this machine only."""
    _build(tree, [], dict(os.environ))


def install_toolchain() -> None:
    """A compiler and libraries that target glibc 2.28, from conda-forge."""
    stamp = TOOLCHAIN / PACKAGE_LIST.name
    if stamp.exists() and stamp.read_text() == PACKAGE_LIST.read_text():
        return
    installer = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if installer is None:
        raise FileNotFoundError("there is no micromamba, mamba or conda on PATH")
    shutil.rmtree(TOOLCHAIN, ignore_errors=True)
    channel = ("--override-channels", "--channel", "conda-forge")
    _run(installer, "create", "--yes", "--quiet", "--prefix", TOOLCHAIN, *channel, "--file", PACKAGE_LIST)
    (TOOLCHAIN / "lib/pkgconfig/minizip.pc").write_text(_MINIZIP_PC.format(TOOLCHAIN))
    for package in _CARRIED:
        [record] = (TOOLCHAIN / "conda-meta").glob(f"{package}-[0-9]*.json")
        licences = Path(json.loads(record.read_text())["extracted_package_dir"]) / "info/licenses"
        if licences.is_dir():
            shutil.copytree(licences, TOOLCHAIN / "notices" / package)
    shutil.copy(PACKAGE_LIST, stamp)


def build_portable(tree: Path) -> None:
    """The result carries its libraries, and runs on glibc 2.28 and later."""
    install_toolchain()
    environment = {
        **{name: value for name, value in os.environ.items() if not name.endswith("FLAGS")},
        "PATH": f"{TOOLCHAIN / 'bin'}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
        "PKG_CONFIG_LIBDIR": str(TOOLCHAIN / "lib/pkgconfig"),
    }
    options = [
        "-GNinja",
        f"-DCMAKE_CXX_COMPILER={platform.machine()}-conda-linux-gnu-g++",
        f"-DCMAKE_PREFIX_PATH={TOOLCHAIN}",
        "-DCMAKE_CXX_SCAN_FOR_MODULES=OFF",
        "-DCMAKE_EXE_LINKER_FLAGS=-static-libstdc++ -static-libgcc",
    ]
    _build(tree, options, environment)
    _carry_libraries(tree)
    shutil.copytree(TOOLCHAIN / "notices", tree / "share/doc/stepscope/third-party")


def _carry_libraries(tree: Path) -> None:
    patchelf = TOOLCHAIN / "bin/patchelf"
    program, folder = tree / "bin/stepscope", tree / "lib/stepscope/libraries"
    folder.mkdir()
    pending = [program]
    while pending:
        for name in subprocess.check_output([patchelf, "--print-needed", pending.pop()], text=True).split():
            is_on_every_machine = name.startswith(("libstdc++", "libgcc_s")) or not (TOOLCHAIN / "lib" / name).exists()
            if not is_on_every_machine and not (folder / name).exists():
                pending.append(Path(shutil.copy(TOOLCHAIN / "lib" / name, folder)))
    # The compiler adds the toolchain's own folder to each search path.
    _run(patchelf, "--force-rpath", "--set-rpath", "$ORIGIN/../lib/stepscope/libraries", program)
    _run(patchelf, "--remove-rpath", folder.parent / "libstepscope-collector.so")


if __name__ == "__main__":
    install_toolchain()
    print(TOOLCHAIN)
