"""Gives this process a private view of all file systems, whose changes go to scratch space."""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import os
import re
import shutil
import stat
from pathlib import Path

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 1, 32, 4096, 16384, 1 << 18
# statvfs and mount number these alike, and a user namespace may not clear them.
_LOCKED_FLAGS = os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC
_KERNEL_FOLDERS = (Path("/proc"), Path("/sys"), Path("/dev"))
_SHARED_MEMORY = Path("/dev/shm")
_MAX_COPIED_BYTES = 16 << 20
_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int, what: object) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(what))


def _mount(source: Path | str, target: Path, flags: int = 0, kind: str = "", options: str = "") -> None:
    texts = map(os.fsencode, (source, target, kind))
    _check(_libc.mount(*texts, ctypes.c_ulong(flags), os.fsencode(options)), target)


def _leave_namespaces() -> None:
    # Root keeps its access to other users' files only outside a user namespace.
    if _libc.unshare(_NEW_MOUNTS):
        user, group = os.getuid(), os.getgid()
        _check(_libc.unshare(_NEW_USERS | _NEW_MOUNTS), "a user namespace")
        for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            Path("/proc/self", name).write_text(text)
    _mount("none", Path("/"), _RECURSIVE | _PRIVATE)


def _mount_points() -> list[Path]:
    fields = (line.split()[4] for line in Path("/proc/self/mountinfo").read_bytes().splitlines())
    return [Path(os.fsdecode(re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), each))) for each in fields]


def _sockets() -> set[Path]:
    rows = (line.split(None, 7) for line in Path("/proc/net/unix").read_text(errors="replace").splitlines())
    return {Path(row[7]) for row in rows if len(row) > 7 and row[7].startswith("/")}


class _View:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._numbers = itertools.count()
        # An overlay cannot hold another mount, nor on every kernel its own changes.
        self._holders = {parent for point in _mount_points() for parent in point.parents} | {Path("/")}
        self._in_memory = self._new_folder(scratch)
        _mount("tmpfs", self._in_memory, kind="tmpfs")
        self.root = self._new_folder(scratch)
        self.overlays = 0

    def _new_folder(self, parent: Path) -> Path:
        folder = parent / str(next(self._numbers))
        folder.mkdir()
        return folder

    def inside(self, path: Path) -> Path:
        return self.root / path.relative_to("/")

    def overlay(self, folder: Path, places: tuple[Path, ...]) -> bool:
        lower = re.sub(r"([\\,:])", r"\\\1", str(folder))
        for place, extra in itertools.product(places, (",userxattr", "")):
            upper, work = self._new_folder(place), self._new_folder(place)
            upper.chmod(stat.S_IMODE(folder.stat().st_mode) | (0o700 if os.access(folder, os.W_OK) else 0))
            with contextlib.suppress(OSError):
                options = f"lowerdir={lower},upperdir={upper},workdir={work}{extra}"
                _mount("overlay", self.inside(folder), kind="overlay", options=options)
                self.overlays += 1
                return True
        return False

    def share_read_only(self, path: Path) -> None:
        _mount(path, self.inside(path), _BIND)
        _mount("none", self.inside(path), _REMOUNT | _BIND | _READ_ONLY | (os.statvfs(path).f_flag & _LOCKED_FLAGS))

    def add_contents(self, folder: Path) -> None:
        for path in folder.iterdir():
            # What cannot be read, or has just gone, is absent from the view.
            with contextlib.suppress(FileNotFoundError, PermissionError):
                self._add(path)

    def _add(self, path: Path) -> None:
        target = self.inside(path)
        if path.is_symlink():
            target.symlink_to(os.readlink(path))
        elif path.is_dir():
            target.mkdir()
            self._add_folder(path)
        elif path.is_file() and path.stat().st_size <= _MAX_COPIED_BYTES and os.access(path, os.W_OK):
            shutil.copy2(path, target)
        else:
            target.touch()
            self.share_read_only(path)

    def _add_folder(self, folder: Path) -> None:
        if folder in _KERNEL_FOLDERS:
            _mount(folder, self.inside(folder), _BIND | _RECURSIVE)
        elif folder == self._scratch:
            return
        elif folder in self._holders or not self.overlay(folder, (self._scratch, self._in_memory)):
            if folder in self._holders or folder in self._scratch.parents:
                self.add_contents(folder)
            else:
                self.share_read_only(folder)

    def add_shared_memory(self) -> None:
        if _SHARED_MEMORY.is_dir() and not self.overlay(_SHARED_MEMORY, (self._in_memory,)):
            _mount("tmpfs", self.inside(_SHARED_MEMORY), kind="tmpfs")


def redirect_writes(scratch: Path, kept: list[Path]) -> None:
    """Only writes under `kept` last. Raises OSError where the system forbids it."""
    working_folder = Path.cwd()
    _leave_namespaces()
    view = _View(scratch)
    view.add_contents(Path("/"))
    if not view.overlays:
        raise OSError("overlay mounts are forbidden")
    view.add_shared_memory()
    for folder in kept:
        _mount(folder, view.inside(folder), _BIND)
    # A socket does not answer through an overlay, and the GPU's services and user look-ups need theirs.
    for socket in _sockets():
        with contextlib.suppress(OSError):
            if socket.is_socket() and socket == socket.resolve():
                _mount(socket, view.inside(socket), _BIND)
    os.chroot(view.root)
    os.chdir(working_folder)
