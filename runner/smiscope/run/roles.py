# SPDX-License-Identifier: MIT
"""Defines the machines of one trial, and what each does in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from smiscope.run.loads import Injector
from smiscope.session import Session
from smiscope_core.model import Role
from smiscope_core.raw_files import RawFiles
from smiscope_core.store import StoredTrial


@dataclass(frozen=True)
class TrialMachine:
    session: Session
    roles: frozenset[Role]
    node: int
    """This is 0 for the target and its host, and a peer's place in the manifest, from 1."""

    @cached_property
    def injector(self) -> Injector:
        return Injector(self.session)

    @property
    def name(self) -> str:
        return self.session.machine.name

    def raw_in(self, stored: StoredTrial) -> RawFiles:
        return stored.raw_of("workload" if "workload" in self.roles else min(self.roles), self.node)


def machines_of(
    target: Session, peers: Sequence[Session], host: Session | None = None
) -> list[TrialMachine]:
    """A target runs the workload and, unless its host does, raises its own SMIs."""
    others = (TrialMachine(peer, frozenset({"peer"}), n) for n, peer in enumerate(peers, start=1))
    if host is None:
        return [TrialMachine(target, frozenset({"workload", "injector"}), 0), *others]
    guest = TrialMachine(target, frozenset({"workload"}), 0)
    return [guest, TrialMachine(host, frozenset({"injector"}), 0), *others]


def host_among(members: Sequence[TrialMachine]) -> TrialMachine | None:
    return next((member for member in members if member.roles == {"injector"}), None)


def workload_machine(members: Sequence[TrialMachine]) -> TrialMachine:
    return next(member for member in members if "workload" in member.roles)
