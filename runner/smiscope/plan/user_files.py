# SPDX-License-Identifier: MIT
"""Reads the user's files that a plan names: traces, and what a workload takes to the target."""

import io
import os
import stat
import tarfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from smiscope.plan.schema import Plan
from smiscope_core.model import Condition, Notice, PauseTrace, Replay, SmiscopeError
from smiscope_core.raw_files import EVENTS_FILE, STDERR, STDOUT, WINDOW_BEGIN, WINDOW_END

MAX_BYTES = 512 * 2**20
MAX_FILES = 100_000

_RESERVED_NAMES = {
    *(STDOUT, STDERR, EVENTS_FILE, WINDOW_BEGIN, WINDOW_END),
    *("outcome.txt", "kernel-log.txt", "script-errors.txt", "after-errors.txt"),
}

TraceReader = Callable[[Path, str], PauseTrace]
"""A reader is given a path, and that path as the user wrote it."""


def pack_user_files(paths: Sequence[str], folder: Path) -> bytes:
    """Archives each path under its last name, as `cp` would. Equal files give equal bytes."""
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
    taken, total_bytes = set(_RESERVED_NAMES), 0
    for written in paths:
        top = Path(os.path.normpath((folder / Path(written).expanduser()).absolute()))
        if top.name in taken:
            raise SmiscopeError(f"files: a trial has another {top.name} already; rename {written}")
        taken.add(top.name)
        for name, path in _walk(top.name, Path(os.path.realpath(top, strict=True))):
            entries.append((name, path))
            total_bytes += path.lstat().st_size
            if len(entries) > MAX_FILES or total_bytes > MAX_BYTES:
                raise SmiscopeError(
                    f"files: that is over {MAX_BYTES >> 20} MiB or {MAX_FILES:,} files; put "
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


def with_traces(plan: Plan, folder: Path, read_trace: TraceReader) -> tuple[Plan, list[Notice]]:
    """Returns the plan with its traces read, and the warnings about them."""
    notices: list[Notice] = []
    read = cache(lambda name: read_trace(folder / Path(name).expanduser(), name))

    def filled(condition: Condition) -> Condition:
        if not isinstance(condition.load, Replay):
            return condition
        try:
            trace = read(condition.load.trace)
            notices.extend(trace.notices)
            return replace(condition, load=condition.load.with_pauses(trace))
        except SmiscopeError as error:
            raise SmiscopeError(f'the trace of "{condition.name}": {error}') from None

    return replace(plan, conditions=tuple(map(filled, plan.conditions))), notices
