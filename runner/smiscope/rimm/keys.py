# SPDX-License-Identifier: MIT
"""The key for one boot of a machine: drawn on the client, kept there, and sent over once."""

import hashlib
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from smiscope_core.cache import state_folder
from smiscope_core.rimm.sealing import KEY_BYTES


def key_path(boot_id: str) -> Path:
    return state_folder() / "rimm" / f"{hashlib.sha256(boot_id.encode()).hexdigest()[:32]}.key"


def key_for(boot_id: str) -> bytes:
    """Only this user can read the file. Of two clients that make it at once, one wins."""
    path = key_path(boot_id)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft, suppress(FileExistsError):
        draft.write(secrets.token_bytes(KEY_BYTES))
        draft.flush()
        os.link(draft.name, path)
    return path.read_bytes()
