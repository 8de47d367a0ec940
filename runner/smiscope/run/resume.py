# SPDX-License-Identifier: MIT
"""Finds an unfinished run and checks that it is the one that the user means."""

from collections.abc import Container
from dataclasses import replace
from pathlib import Path

from smiscope.plan import Plan
from smiscope.plan.reading import check_plan
from smiscope_core.model import Result, Search, SmiscopeError
from smiscope_core.store import Store, StoredTrial, latest_folder


def reopen(plan: Plan, folder: Path | None) -> tuple[Store, Plan]:
    """The run in `folder`, or else the plan's latest, with the plan as that run took it."""
    folder = folder or latest_folder(plan.name)
    if folder is None:
        raise SmiscopeError(f"results/ has no run of {plan.name} to resume. Name one with --out.")
    store = Store.open(folder)
    if store.manifest.kind != "plan" or store.manifest.search:
        maker = "budget" if store.manifest.search else store.manifest.kind
        raise SmiscopeError(f"{folder} was made by `smiscope {maker}`, not `run`.")
    if not store.manifest.peers:
        plan = plan.keeping(lambda condition: not condition.needs_peer)
    return store, same_plan(store, plan)


def reopen_search(plan: Plan, folder: Path | None, asked: Search) -> tuple[Store, Plan, Search]:
    """The same for `budget`. If `asked` has periods, it must be the search that was started."""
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
    """The plan as the run took it. Raises unless that is `plan`, with the same files."""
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
    """The trials that were under way on these targets when the run stopped."""
    return [s for s in store.trials() if s.trial.target in targets and s.started and not s.result]


def give_up(stored: StoredTrial) -> None:
    stored.finish(Result(status="failed", error="It never finished, and was skipped on request."))
