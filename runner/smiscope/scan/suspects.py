# SPDX-License-Identifier: MIT
"""The codes that a machine was given and never came back from.

They are kept apart from any run, so that every later scan skips them wherever it is started.
"""

import hashlib
import os
from pathlib import Path

from smiscope_core.cache import state_folder
from smiscope_core.model import Facts
from smiscope_core.store import write_durably


class Suspects:
    def __init__(self, target: str, facts: Facts) -> None:
        # A code's meaning belongs to the firmware, so one hang warns all machines that share it.
        self._firmware = f"{facts.product}; {facts.bios}" if facts.bios else target
        digest = hashlib.sha256(self._firmware.encode()).hexdigest()[:16]
        self._folder = state_folder() / "scan" / digest
        self.on_trial: int | None = None

    def __contains__(self, code: int) -> bool:
        return self._path(code).exists()

    def add(self, code: int) -> None:
        """Records, durably, the code that is about to be tried."""
        if not self._folder.exists():
            self._folder.mkdir(parents=True)
            os.sync()
        self.on_trial = code
        write_durably(self._path(code), self._firmware)

    def clear(self) -> None:
        """The machine has outlived the code on trial."""
        assert self.on_trial is not None
        self._path(self.on_trial).unlink(missing_ok=True)
        os.sync()  # Or a later code's hang could bring this file back.
        self.on_trial = None

    def _path(self, code: int) -> Path:
        return self._folder / f"{code:#04x}"
