# SPDX-License-Identifier: MIT
"""Works out what a `run` has still to do: a new schedule, or the rest of an unfinished run's."""

import secrets
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from smiscope.plan import Plan, make_schedule
from smiscope.plan.reading import check_plan
from smiscope.targets import Target, parse_targets
from smiscope.targets.connection import PEER_SUFFIX, given_injector, name_injectors, name_peers
from smiscope_core.model import Notice, Result, Search, SmiscopeError, Trial
from smiscope_core.store import Store, StoredTrial, default_folder, latest_folder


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
        """Returns the earlier run, or else creates one in `folder`."""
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
        plan = plan.filter_conditions(lambda c: not c.needs_peer)
        notices = (Notice("peer-missing", text, "See --peer."),)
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
    """A resumed run goes on with its own machines, of which `targets` may choose some."""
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
    peers = name_peers(targets, peers or parse_targets(own_peers))
    injector = own_injector(store, injector)
    return Pending(plan, targets, peers, left, store.manifest.seed, store, injector=injector)


def own_injector(store: Store, given: Target | None) -> Target | None:
    """Returns the injector that an earlier run was started with."""
    own = given_injector(store.manifest.injectors)
    if given and given.name != own:
        was = f"the injector {own}" if own else "no --injector"
        raise SmiscopeError(f"{store.folder} was started with {was}. Leave it out to go on.")
    return given or (parse_targets([own])[0] if own else None)


def reopen(plan: Plan, folder: Path | None) -> tuple[Store, Plan]:
    """Returns the run in `folder`, or else the plan's latest, with the plan as that run took it."""
    folder = folder or latest_folder(plan.name)
    if folder is None:
        raise SmiscopeError(f"results/ has no run of {plan.name} to resume. Name one with --out.")
    store = Store.open(folder)
    if store.manifest.kind != "plan" or store.manifest.search:
        maker = "budget" if store.manifest.search else store.manifest.kind
        raise SmiscopeError(f"{folder} was made by `smiscope {maker}`, not `run`.")
    if not store.manifest.peers:
        plan = plan.filter_conditions(lambda condition: not condition.needs_peer)
    # A run that was started without twins goes on without them.
    scheduled = {trial.condition for trial in store.manifest.schedule}
    plan = plan.filter_conditions(lambda c: not c.sham_of or c.name in scheduled)
    return store, same_plan(store, plan)


def reopen_search(plan: Plan, folder: Path | None, asked: Search) -> tuple[Store, Plan, Search]:
    """Reopens a run of `budget`. If `asked` has periods, it must be the search that was started."""
    folder = folder or latest_folder(f"{plan.name}-budget")
    if folder is None:
        raise SmiscopeError(f"results/ has no search of {plan.name}. Name one with --out.")
    store = Store.open(folder)
    search = store.manifest.search
    if search is None:
        raise SmiscopeError(f"{folder} was not made by `smiscope budget`. Name a run that was.")
    if asked.longest_ns and asked != search:
        raise SmiscopeError(
            f"{folder} was started with other options. Leave out --period to go on with those."
        )
    return store, same_plan(store, plan), search


def same_plan(store: Store, plan: Plan) -> Plan:
    """Returns the plan as the run took it. Raises unless that is `plan`, with the same files."""
    folder = store.folder
    stored = check_plan(plan.name, store.manifest.plan, f"The plan in {folder}")
    # A search's conditions are its steps so far.
    tables = [[c.table() for c in each.conditions] for each in (stored, plan)]
    alike = replace(stored, seed=plan.seed, conditions=plan.conditions) == plan
    alike &= bool(store.manifest.search) or tables[0] == tables[1]
    if not alike or plan.seed not in (None, store.manifest.seed):
        raise SmiscopeError(
            f"{folder} was started with another plan or trace, which its manifest.json holds. "
            "Resume it with that one, or start a new run."
        )
    for title, digest in plan.files_sha256.items():
        if store.manifest.files_sha256.get(title) != digest:
            raise SmiscopeError(
                f"The files of {title} have changed since {folder} was started, and its trials "
                "would be pooled. Restore them, or start a new run."
            )
    conditions = stored.conditions if store.manifest.search else plan.conditions
    return replace(stored, conditions=conditions, user_files=plan.user_files)


def cut_short(store: Store, targets: Container[str]) -> list[StoredTrial]:
    """Returns the trials that were under way on these targets when the run stopped."""
    return [s for s in store.trials() if s.trial.target in targets and s.started and not s.result]


def give_up(stored: StoredTrial) -> None:
    """Marks a trial that was cut as finished, with whatever it had measured."""
    skipped = Result(status="failed", error="It never finished, and was skipped on request.")
    stored.finish(stored.partial or skipped)
