# SPDX-License-Identifier: MIT
"""What a `run` has still to do: a new run's whole schedule, or the rest of an earlier one."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from smiscope.plan import Plan, make_schedule
from smiscope.run.resume import reopen
from smiscope.targets import Target, parse_targets
from smiscope.targets.connection import PEER_SUFFIX, given_injector, name_injectors, name_peers
from smiscope_core.model import Notice, SmiscopeError, Trial
from smiscope_core.store import Store, default_folder


@dataclass(frozen=True)
class Pending:
    """Making one touches neither the disk nor a machine."""

    plan: Plan
    targets: Sequence[Target]
    peers: Sequence[Target]
    schedule: Sequence[Trial]
    seed: int | None
    earlier: Store | None = None
    notices: tuple[Notice, ...] = ()
    injector: Target | None = None

    def store(self, folder: Path | None) -> Store:
        """The earlier run, or else a new one in `folder`."""
        name, plan = self.plan.name, self.plan.resolved() | {"seed": self.seed}
        peers = [peer.name for peer in self.peers]
        return self.earlier or Store.create(
            folder or default_folder(name),
            "plan",
            name,
            plan,
            self.schedule,
            seed=self.seed,
            peers=peers,
            injectors=name_injectors(self.targets, self.injector),
            files_sha256=self.plan.files_sha256,
            loads=[condition.load for condition in self.plan.conditions],
        )


def new_run(
    plan: Plan, targets: Sequence[Target], peers: Sequence[Target], injector: Target | None = None
) -> Pending:
    name_injectors(targets, injector, peers)
    notices: tuple[Notice, ...] = ()
    if not peers and (left_out := [c.name for c in plan.conditions if c.needs_peer]):
        text = f"Without a peer, these are left out: {', '.join(left_out)}."
        plan, notices = (
            plan.keeping(lambda c: not c.needs_peer),
            (Notice("peer-missing", text, "See --peer."),),
        )
    seed = secrets.randbits(32) if plan.seed is None else plan.seed
    schedule = make_schedule(plan, [target.name for target in targets], seed)
    return Pending(
        plan, targets, name_peers(targets, peers), schedule, seed, None, notices, injector
    )


def resumed_run(
    plan: Plan,
    folder: Path | None,
    targets: Sequence[Target],
    peers: Sequence[Target],
    injector: Target | None = None,
) -> Pending:
    """It goes on with its own machines, of which `targets` may choose some."""
    store, plan = reopen(plan, folder)
    own = list(dict.fromkeys(trial.target for trial in store.manifest.schedule))
    own_peers = [name.removesuffix(PEER_SUFFIX) for name in store.manifest.peers]
    if {t.name for t in targets} - set(own) or [p.name for p in peers] not in ([], own_peers):
        raise SmiscopeError(
            f"{store.folder} was started on {', '.join(own + own_peers)}. "
            "Leave out --target and --peer to resume it there."
        )
    targets = targets or parse_targets(own)
    names = {target.name for target in targets}
    left = [s.trial for s in store.trials() if s.result is None and s.trial.target in names]
    peers = name_peers(targets, parse_targets(own_peers))
    injector = own_injector(store, injector)
    return Pending(plan, targets, peers, left, store.manifest.seed, store, injector=injector)


def own_injector(store: Store, given: Target | None) -> Target | None:
    """The one that an earlier run was started with."""
    own = given_injector(store.manifest.injectors)
    if given not in (None, own):
        was = f"the injector {own.name}" if own else "no --injector"
        raise SmiscopeError(f"{store.folder} was started with {was}. Leave it out to go on.")
    return own
