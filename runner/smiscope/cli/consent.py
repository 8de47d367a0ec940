# SPDX-License-Identifier: MIT
"""This module asks the user before a real machine takes a pause, a module or a probe."""

import sys
import threading
from collections.abc import Callable

import click

from smiscope.targets.shell import raise_if_interrupted
from smiscope_core.model import Facts, SmiscopeError


class Consent:
    """This keeps one command's answers, and is safe to call from several threads.

    A yes holds for every machine that is to take the same loads. A no holds for every machine and
    every load.
    """

    def __init__(self, yes: bool, clear_screen: Callable[[], None] = lambda: None) -> None:
        self._yes = yes
        self._clear_screen = clear_screen
        self._asking = threading.Lock()
        self._agreed: set[str] = set()
        self._refused = False
        self._may_instrument: bool | None = None

    def __call__(self, name: str, facts: Facts, loads: str) -> None:
        """Raises on a refusal. The emulated machine is not asked about."""
        statement = (
            f"{name} is a real machine. It, and any other target of this command, will take:\n"
            f"{loads}\nEach pause stops every CPU, so everything else on the machine stalls "
            "too. Faulty firmware can hang it."
        )
        self.require(facts, statement, topic=loads)

    def require(self, facts: Facts, statement: str, topic: str) -> None:
        """Raises unless the statement is agreed to, or another on the same topic has been."""
        with self._asking:
            if self._refused:
                raise click.Abort
            if self._yes or facts.platform == "emulated" or topic in self._agreed:
                return
            raise_if_interrupted()
            self._clear_screen()
            if not sys.stdin.isatty():
                raise SmiscopeError(
                    f"{statement}\nThere is no terminal to ask on; add --yes to agree."
                )
            try:
                click.confirm(f"{statement}\nGo ahead?", abort=True, err=True)
            except click.Abort:
                self._refused = True
                raise
            self._agreed.add(topic)

    def may_instrument(self, name: str, facts: Facts, changes: str) -> bool:
        """Asks once for all machines. Without a terminal the answer is no, which is no error."""
        with self._asking:
            if self._yes or facts.platform == "emulated":
                return True
            if self._may_instrument is None and sys.stdin.isatty():
                raise_if_interrupted()
                self._clear_screen()
                self._may_instrument = click.confirm(
                    f"{name} is a real machine. On it, and on any other target of this command, "
                    f"smiscope would like to:\n{changes}\nIf you say no, it measures from user "
                    "space, and changes nothing in the kernel.\nGo ahead?",
                    err=True,
                )
            return bool(self._may_instrument)
