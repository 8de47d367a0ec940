# SPDX-License-Identifier: MIT
"""Makes private folders for sockets and keys, and removes those that a killed run left."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PARENT = Path("/tmp")
"""This is not $TMPDIR, because a socket's path is limited to 108 bytes."""
_PREFIX = "smiscope-"
_MARK = "locked-while-in-use"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    _remove_abandoned()
    with tempfile.TemporaryDirectory(prefix=_PREFIX, dir=PARENT) as name, _opened(name) as folder:
        # The lock comes first, so a marked folder that can be locked has lost its process.
        fcntl.flock(folder, fcntl.LOCK_EX)
        Path(name, _MARK).touch()
        yield Path(name)


def _remove_abandoned() -> None:
    for path in PARENT.glob(f"{_PREFIX}*"):
        with suppress(OSError), _opened(path) as folder:
            if os.fstat(folder).st_uid == os.geteuid() and (path / _MARK).exists():
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(path)


@contextmanager
def _opened(path: str | Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
