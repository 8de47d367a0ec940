# SPDX-License-Identifier: MIT
"""The machines of one trial, and what each does in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from smiscope.rimm.load import Supplier
from smiscope.session import Session
from smiscope_core.model import Role
from smiscope_core.store import RawFiles, StoredTrial


@dataclass(frozen=True)
class Member:
    session: Session
    roles: frozenset[Role]
    node: int
    """0 for the target and its host; a peer's place in the manifest, from 1."""

    @cached_property
    def bins(self) -> Supplier:
        return Supplier(self.session)

    @property
    def name(self) -> str:
        return self.session.machine.name

    def raw_in(self, stored: StoredTrial) -> RawFiles:
        return stored.raw_of("workload" if "workload" in self.roles else min(self.roles), self.node)


def members_of(
    target: Session, peers: Sequence[Session], host: Session | None = None
) -> list[Member]:
    """A target runs the workload and, unless its host does, raises its own SMIs."""
    others = (Member(peer, frozenset({"peer"}), n) for n, peer in enumerate(peers, start=1))
    if host is None:
        return [Member(target, frozenset({"workload", "injector"}), 0), *others]
    guest = Member(target, frozenset({"workload"}), 0)
    return [guest, Member(host, frozenset({"injector"}), 0), *others]


def host_among(members: Sequence[Member]) -> Member | None:
    return next((member for member in members if member.roles == {"injector"}), None)


def worker(members: Sequence[Member]) -> Member:
    """The one that runs the workload."""
    return next(member for member in members if "workload" in member.roles)
