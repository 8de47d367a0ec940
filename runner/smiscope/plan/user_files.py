# SPDX-License-Identifier: MIT
"""The user's own files that a workload takes to the target, as one archive."""

import io
import os
import stat
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from smiscope_core.model import SmiscopeError
from smiscope_core.raw_files import EVENTS_FILE, STDERR, STDOUT, WINDOW_BEGIN, WINDOW_END

LARGEST_BYTES = 512 * 2**20
MAX_FILES = 100_000

_TRIALS_OWN = {
    *(STDOUT, STDERR, EVENTS_FILE, WINDOW_BEGIN, WINDOW_END),
    *("outcome.txt", "kernel-log.txt", "script-errors.txt", "after-errors.txt"),
}


def pack_user_files(paths: Sequence[str], folder: Path) -> bytes:
    """Each under its last name, as `cp` would put it. Equal files give equal bytes."""
    try:
        entries = _entries(paths, folder)
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for name, path in entries:
                _add(tar, name, path)
        return archive.getvalue()
    except OSError as error:
        raise SmiscopeError(
            f"files: {error.filename}: {error.strerror}; name files that you can read, by their "
            "path from the plan's folder"
        ) from None


def _entries(paths: Sequence[str], folder: Path) -> list[tuple[str, Path]]:
    entries: list[tuple[str, Path]] = []
    taken, total_bytes = set(_TRIALS_OWN), 0
    for written in paths:
        top = Path(os.path.normpath((folder / Path(written).expanduser()).absolute()))
        if top.name in taken:
            raise SmiscopeError(f"files: a trial has another {top.name} already; rename {written}")
        taken.add(top.name)
        for name, path in _walk(top.name, Path(os.path.realpath(top, strict=True))):
            entries.append((name, path))
            total_bytes += path.lstat().st_size
            if len(entries) > MAX_FILES or total_bytes > LARGEST_BYTES:
                raise SmiscopeError(
                    f"files: that is over {LARGEST_BYTES >> 20} MiB or {MAX_FILES:,} files; put "
                    "large data on the target yourself"
                )
    return entries


def _walk(name: str, path: Path) -> Iterator[tuple[str, Path]]:
    yield name, path
    if path.is_dir() and not path.is_symlink():
        for inner in sorted(path.iterdir()):
            yield from _walk(f"{name}/{inner.name}", inner)


def _add(tar: tarfile.TarFile, name: str, path: Path) -> None:
    facts, entry = path.lstat(), tarfile.TarInfo(name)
    entry.mode = facts.st_mode & 0o777
    if stat.S_ISREG(facts.st_mode):
        entry.size = facts.st_size
        with path.open("rb") as content:
            tar.addfile(entry, content)
    elif stat.S_ISLNK(facts.st_mode):
        entry.type, entry.linkname = tarfile.SYMTYPE, str(path.readlink())
        tar.addfile(entry)
    elif stat.S_ISDIR(facts.st_mode):
        entry.type = tarfile.DIRTYPE
        tar.addfile(entry)
    else:
        raise SmiscopeError(f"files: {path} is no file, folder or link; leave it out")
