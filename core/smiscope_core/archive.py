# SPDX-License-Identifier: MIT
"""Unpacks the archive that holds a finished run's trials."""

import hashlib
import lzma
import shutil
import tarfile
from pathlib import Path, PurePosixPath

from smiscope_core.cache import cached
from smiscope_core.model import SmiscopeError

ARCHIVE = "trials.tar.xz"
MAX_BYTES = 2 << 30
MAX_FILES = 200_000


def unpack_cached(archive: Path) -> Path:
    """Returns the archive's folder `trials`, in the cache."""
    with archive.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    try:
        entry = cached("runs/trials", digest, lambda to: _unpack(archive, to), lambda _: None)
    except (tarfile.TarError, lzma.LZMAError, EOFError) as error:
        raise SmiscopeError(f"{archive} is damaged ({error}); restore it from a copy.") from error
    return entry / "trials"


def _unpack(archive: Path, folder: Path) -> None:
    """Runs are passed between people, so only plain files below `trials` are taken."""
    size = 0
    with tarfile.open(archive, "r:xz") as tar:
        for count, member in enumerate(tar, start=1):
            size += member.size
            if size > MAX_BYTES or count > MAX_FILES:
                raise SmiscopeError(
                    f"{archive} holds over {MAX_BYTES >> 30} GB or {MAX_FILES:,} files. "
                    "Unpack it where it lies, with `tar -xf`."
                )
            parts = PurePosixPath(member.name).parts
            wanted = member.isfile() and parts[:1] == ("trials",) and ".." not in parts
            if wanted and (content := tar.extractfile(member)):
                path = folder.joinpath(*parts)
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as file:
                    shutil.copyfileobj(content, file)
    if not (folder / "trials").is_dir():
        raise SmiscopeError(f"{archive} holds no folder `trials`. Pack it as docs/runs.md shows.")
