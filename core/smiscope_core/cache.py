# SPDX-License-Identifier: MIT
"""Caches things that are built once, under a hash of their inputs."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock, Timeout

from smiscope_core.model import Say


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "smiscope"


def state_folder() -> Path:
    """Returns the folder for what must outlast the cache."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "smiscope"


def cached(name: str, inputs: object, make: Callable[[Path], None], say: Say) -> Path:
    """Returns the folder that `make` fills for these inputs, whose repr must be stable.

    It appears whole or not at all, and of several processes that want it only one builds.
    """
    digest = hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]
    entry = cache_folder() / f"{name}-{digest}"
    if entry.is_dir():
        return entry
    entry.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(f"{entry}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        say(f"Waiting for another build of {entry.name}")
        lock.acquire()
    try:
        if not entry.is_dir():
            _build(entry, make)
    finally:
        lock.release()
    return entry


def _build(entry: Path, make: Callable[[Path], None]) -> None:
    prefix = f"{entry.name}.draft-"
    for abandoned in entry.parent.glob(f"{prefix}*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    with tempfile.TemporaryDirectory(
        prefix=prefix, dir=entry.parent, ignore_cleanup_errors=True
    ) as draft:
        make(Path(draft))
        Path(draft).rename(entry)


def clear(group: str) -> None:
    """Deletes the entries named `group/...`."""
    folder = cache_folder() / group
    if folder.exists():
        shutil.rmtree(folder)
