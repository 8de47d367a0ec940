# SPDX-License-Identifier: MIT
"""Prepares a load of any kind to be started. Every command that injects pauses uses this."""

from collections.abc import Iterator

from smiscope.rimm.load import BinFeeder
from smiscope.session import Session
from smiscope.session.driver import start_script, upload_trace
from smiscope_core.model import Load, Notice
from smiscope_core.raw_files import RawFiles


class Injector:
    """Injects one load after another on a machine where `authorise` has allowed them."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._bins = BinFeeder(session)

    def prepare(
        self,
        load: Load | None,
        max_s: float,
        expected_s: float | None = None,
        *,
        with_detector: bool = False,
    ) -> str:
        """Uploads the load's trace or Bins, and returns the shell that starts it, if any.

        The load can last `max_s` seconds, or twice `expected_s` if it uses up Bins.
        """
        self._bins.supply(load, max_s if expected_s is None else expected_s)
        upload_trace(self._session, load)
        return start_script(load, max_s, with_detector=with_detector) if load else ""

    def collect(self, raw: RawFiles) -> Iterator[Notice]:
        """Stores and verifies what the last load left with the driver, once it has stopped."""
        return self._bins.collect(raw)
