# SPDX-License-Identifier: MIT
"""This module puts a page and its files in a folder, replacing only what smiscope wrote there.

A page names every file that was written with it, and so is the record of what is ours.
"""

import filecmp
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from smiscope_core.model import SmiscopeError

PAGE, FIGURES = "index.html", "figures"

_OUR_HEAD = re.compile(  # Earlier releases are known by their titles.
    rb'<link rel="icon" href="data:,">\s+'
    rb'(<meta name="generator" content="smiscope |<title>SMI (report|comparison): )'
)
_HEAD_BYTES = 1024
_FILE = re.compile(  # Earlier releases named them in links, or in the text.
    rb'(?:data-(?:csv|png|svg)="|<code class="file">|<a href=")'
    rb'([a-z0-9_-]+\.csv|figures/[a-z0-9_-]+\.(?:png|svg))[<"]'
)


def refuse_links(*folders: Path) -> None:
    """Refuses symbolic links, since a run may come from anyone and its links lead anywhere."""
    for folder in folders:
        if folder.is_symlink():
            raise SmiscopeError(
                f"{folder} is a symbolic link, and smiscope writes through none. Remove the link."
            )


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Yields an empty folder to write in, whose files then replace the earlier page's."""
    refuse_links(folder / FIGURES)
    ours = _files_of_page(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".draft-", dir=folder) as name:
        draft = Path(name)
        (draft / FIGURES).mkdir()
        yield draft
        new = {str(path.relative_to(draft)) for path in draft.rglob("*") if path.is_file()}
        for file in sorted(new - ours):
            path = folder / file
            same = _is_plain(path) and filecmp.cmp(path, draft / file, shallow=False)
            if os.path.lexists(path) and not same:
                raise SmiscopeError(
                    f"{path} is in the way, and is no part of a page that smiscope wrote there. "
                    "Move it or delete it."
                )
        (folder / FIGURES).mkdir(exist_ok=True)
        # In this order the page names all that is ours, wherever the work is cut off.
        for file in ours - new:
            (folder / file).unlink()
        for file in (PAGE, *new - {PAGE}):
            (draft / file).replace(folder / file)


def _files_of_page(folder: Path) -> set[str]:
    if not _is_plain(folder / PAGE):
        return set()
    with (folder / PAGE).open("rb") as page:
        head = page.read(_HEAD_BYTES)
        if not _OUR_HEAD.search(head):
            return set()
        named = {name.decode() for name in _FILE.findall(head + page.read())}
    return {name for name in (PAGE, *named) if _is_plain(folder / name)}


def _is_plain(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()
