# SPDX-License-Identifier: MIT
"""Opens a stored run for reading."""

import os
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

from smiscope_analysis.text import describe_condition, describe_platform
from smiscope_core.model import (
    BASELINE,
    Condition,
    Facts,
    Limit,
    Load,
    Manifest,
    Result,
    Role,
)
from smiscope_core.model.condition import table_of
from smiscope_core.model.options import DetectOptions, ImportOptions
from smiscope_core.store import Store, StoredTrial

T = TypeVar("T")
Kind = Literal["plan", "detect", "scan", "import", "rimm", "budget", "explain"]

TOLERANCE = 0.05
"""A workload is taken to tolerate this loss, unless the user names another."""

OF_TRIAL = "of a trial"
"""This begins the keys of `Run.cached` whose values stay true when the run gains trials."""


class Run:
    """A Run gives one run's raw files, and caches what has been computed from them."""

    def __init__(self, store: Store, tolerance: float = TOLERANCE) -> None:
        self.store = store
        self.tolerance = tolerance
        self._cache: dict[Hashable, Any] = {}

    def __repr__(self) -> str:
        return f"<Run {self.manifest.name!r} in {self.store.folder}>"

    @property
    def manifest(self) -> Manifest:
        return self.store.manifest

    @property
    def kind(self) -> Kind:
        """Returns the command that made the run, where `plan` stands for `run`."""
        return "budget" if self.manifest.search else self.manifest.kind

    @cached_property
    def detect_options(self) -> DetectOptions:
        return DetectOptions.of(self.manifest)

    @cached_property
    def import_options(self) -> ImportOptions:
        return ImportOptions.of(self.manifest)

    @cached_property
    def outcomes(self) -> list[tuple[StoredTrial, Result | None]]:
        """Returns each trial with its result, which is failed if it is damaged.

        That of an unfinished trial is partial if it has kept anything, and None otherwise.
        """
        return [
            (stored, Result(status="failed", error=damage) if damage else _result_of(stored))
            for stored in self.store.trials()
            for damage in [self.damaged.get(stored.trial.index)]
        ]

    @cached_property
    def damaged(self) -> dict[int, str]:
        """Maps the number of each damaged trial to a sentence that names the file."""
        return {
            stored.trial.index: damage
            for stored in self.store.trials()
            # A failed trial's files may have broken off by themselves; only a record can tell.
            if (result := stored.result) and (result.status == "ok" or result.files)
            if (damage := stored.damage())
        }

    @cached_property
    def finished(self) -> list[StoredTrial]:
        """Returns the trials that ended well, in the order of the schedule."""
        return [stored for stored, result in self.outcomes if result and result.status == "ok"]

    @cached_property
    def targets(self) -> list[str]:
        """Returns the targets in the order in which the schedule first names them."""
        return list(dict.fromkeys(trial.target for trial in self.manifest.schedule))

    @cached_property
    def workloads(self) -> list[str]:
        """Returns the workloads' labels in the plan's order."""
        planned = (_title(table) for table in self._tables("workloads"))
        return _ordered(planned, (trial.workload for trial in self.manifest.schedule))

    @cached_property
    def conditions(self) -> list[str]:
        """Returns the baseline, then the rest in the plan's order."""
        planned = (BASELINE, *(str(table.get("name")) for table in self._tables("conditions")))
        return _ordered(planned, (trial.condition for trial in self.manifest.schedule))

    def conditions_of(self, workload: str) -> list[str]:
        """Returns the conditions that the plan has for a workload."""
        return [name for name in self.conditions if self.is_planned(workload, name)]

    def is_planned(self, workload: str, condition: str) -> bool:
        found = self.condition(condition)
        return found is None or found.applies_to(workload)

    @property
    def probes(self) -> list[str]:
        """Returns the probes that the plan asked for."""
        return list(self.manifest.plan.get("probes", ())) if self.manifest.kind == "plan" else []

    @cached_property
    def limits(self) -> list[Limit]:
        """Returns the plan's limits, each of which names its workload."""
        return [self.store.parse_table(Limit, t, "The limits") for t in self._tables("limits")]

    def reopened(self) -> "Run":
        """Returns the run as its store now has it, without reading the finished trials again."""
        run = Run(self.store, self.tolerance)
        run._cache = {
            key: value
            for key, value in self._cache.items()
            if isinstance(key, tuple) and key[0] == OF_TRIAL
        }
        return run

    def workload_table(self, workload: str) -> dict[str, Any]:
        """Returns a workload's table in the plan, which is empty in a run of another kind."""
        return next((t for t in self._tables("workloads") if _title(t) == workload), {})

    def condition(self, name: str) -> Condition | None:
        """Returns what a condition of a plan asked for, or None for the baseline."""
        return self.cached(("condition", name), lambda: self._read_condition(name))

    def load(self, condition: str) -> Load | None:
        """Returns the pauses that a condition asked for. The baseline and a sham have none."""
        found = self.condition(condition)
        return found.load if found and not found.load.is_sham else None

    def is_sham(self, condition: str) -> bool:
        return self.generator(condition) == "sham"

    def is_loaded(self, condition: str) -> bool:
        """Returns whether a condition is a load, and not a control: the baseline or a sham."""
        return condition != BASELINE and not self.is_sham(condition)

    @cached_property
    def twins(self) -> dict[str, str]:
        """Returns the name of each condition's sham twin, for those that have one."""
        every = filter(None, map(self.condition, self.conditions))
        return {found.sham_of: found.name for found in every if found.sham_of}

    @cached_property
    def conditions_without_twins(self) -> list[str]:
        twins = set(self.twins.values())
        return [name for name in self.conditions if name not in twins]

    def loaded(self, condition: str) -> frozenset[Role]:
        """Returns the roles of the machines that raise a condition's pauses."""
        found = self.condition(condition)
        return found.roles if found else frozenset()

    def generator(self, condition: str) -> str | None:
        found = self.condition(condition)
        return found.load.generator if found else None

    def stalls(self, condition: str) -> bool:
        """Returns whether the kernel, and not an SMI, holds the CPUs under this condition."""
        return self.generator(condition) == "stall"

    def label(self, condition: str) -> str:
        """Returns a condition's display name, which says so if its pauses are not SMIs."""
        return f"{condition} (stall, not an SMI)" if self.stalls(condition) else condition

    def describe(self, condition: str) -> str:
        """Returns what a condition asked for, in words."""
        found = self.condition(condition)
        if found is None:
            return "no injected SMIs" if condition == BASELINE else condition
        return describe_condition(found)

    def subject(self, target: str, workload: str) -> str:
        """Returns a workload's label, with its target if the run has several."""
        return f"{workload} on {target}" if len(self.targets) > 1 else workload

    def facts(self, target: str) -> Facts:
        return self.manifest.facts.get(target, Facts())

    def source(self, target: str | None = None) -> str:
        """Returns where the figures of one target came from, or those of all of them."""
        if target is None:
            reached = [name for name in self.targets if name in self.manifest.facts]
            return "; ".join(dict.fromkeys(map(self.source, reached or self.targets)))
        facts = self.facts(target)
        if facts.platform == "unknown" and self.manifest.kind in ("import", "explain"):
            return "imported log"
        return describe_platform(facts)

    def cached(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Returns the result of `compute`, which is called once for each key."""
        if key not in self._cache:
            self._cache[key] = compute()
        return cast("T", self._cache[key])

    def _read_condition(self, name: str) -> Condition | None:
        table = next((t for t in self._tables("conditions") if t.get("name") == name), {})
        keys = {key: value for key, value in table.items() if value is not None}
        if not keys:
            return None
        return self.store.parse_table(table_of(table), keys, f"The condition {name!r}").condition()

    def _tables(self, key: str) -> list[dict[str, Any]]:
        return list(self.manifest.plan.get(key, ())) if self.manifest.kind == "plan" else []


def _result_of(stored: StoredTrial) -> Result | None:
    return stored.result or stored.partial


def _title(table: dict[str, Any]) -> str:
    return str(table.get("label") or table.get("name"))


def _ordered(planned: Iterable[str], scheduled: Iterable[str]) -> list[str]:
    present = dict.fromkeys(scheduled)
    return [name for name in dict.fromkeys((*planned, *present)) if name in present]


def load(path: str | os.PathLike[str], tolerance: float = TOLERANCE) -> Run:
    """Opens the run in a folder. Raises SmiscopeError if there is none."""
    return Run(Store.open(Path(path).expanduser()), tolerance)
