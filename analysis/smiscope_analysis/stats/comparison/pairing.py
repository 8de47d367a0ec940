# SPDX-License-Identifier: MIT
"""This module pairs the targets, workloads and conditions of two runs."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass

from smiscope_analysis.readers.run import Run
from smiscope_core.model import BASELINE

Pair = tuple[str, str]
"""This is a name in A and a name in B."""


@dataclass(frozen=True)
class Pairing:
    targets: tuple[Pair, ...]
    workloads: tuple[Pair, ...]
    conditions: tuple[Pair, ...]

    def unpaired(self, run: Run, side: int) -> Iterator[tuple[str, list[str]]]:
        """Yields each kind of name, with those of A (side 0) or B (side 1) that have no partner.

        Sham twins need none, as loads are judged by their absolute values.
        """
        for kind, names, pairs in (
            ("targets", run.targets, self.targets),
            ("workloads", run.workloads, self.workloads),
            ("conditions", run.conditions_without_twins, self.conditions),
        ):
            paired = {both[side] for both in pairs}
            yield kind, [name for name in names if name not in paired]


def pair(a: Run, b: Run) -> Pairing:
    return Pairing(_targets(a, b), _workloads(a, b), _conditions(a, b))


def title(names: Pair) -> str:
    """Returns the shared name, or `old -> new`."""
    return " -> ".join(dict.fromkeys(names))


class _Matcher:
    """This pairs names by one rule after another."""

    def __init__(self, a: list[str], b: list[str]) -> None:
        self.pairs = {name: name for name in b if name in a}
        self._a, self._b = a, b

    @property
    def left(self) -> tuple[list[str], list[str]]:
        taken = set(self.pairs.values())
        return [n for n in self._a if n not in taken], [n for n in self._b if n not in self.pairs]

    def by(self, key_a: Callable[[str], Hashable], key_b: Callable[[str], Hashable]) -> None:
        for name in self.left[1]:
            alike = [other for other in self.left[0] if key_a(other) == key_b(name)]
            if alike:
                self.pairs[name] = alike[0]

    def result(self) -> tuple[Pair, ...]:
        return tuple((self.pairs[name], name) for name in self._b if name in self.pairs)


def _targets(a: Run, b: Run) -> tuple[Pair, ...]:
    """Pairs targets by name, or else the last one on each side. A's only one pairs with all."""
    if len(a.targets) == 1:
        return tuple((a.targets[0], name) for name in b.targets)
    matcher = _Matcher(a.targets, b.targets)
    if all(len(names) == 1 for names in matcher.left):
        matcher.by(bool, bool)
    return matcher.result()


def _workloads(a: Run, b: Run) -> tuple[Pair, ...]:
    """Pairs workloads by label, and then by the workload behind the label."""
    matcher = _Matcher(a.workloads, b.workloads)
    matcher.by(lambda name: _keys(a, name), lambda name: _keys(b, name))
    matcher.by(
        lambda name: a.workload_table(name).get("name", name),
        lambda name: b.workload_table(name).get("name", name),
    )
    return matcher.result()


def _keys(run: Run, workload: str) -> str:
    table = run.workload_table(workload) or {"name": workload}
    return repr(sorted((key, value) for key, value in table.items() if key != "label"))


def load_of(run: Run, condition: str) -> Hashable:
    """Returns a key that is equal for conditions that ask for the same pauses."""
    found = run.condition(condition)
    if found is None:
        return None
    return found.load.identity(), found.roles, found.phases if len(found.roles) > 1 else None


def _weight(run: Run, condition: str) -> tuple[int, float]:
    """Orders loads by the length of their pauses, then by their rate."""
    load = run.load(condition)
    return (load.pause_ns or 0, load.rate_hz) if load else (0, 0)


def _conditions(a: Run, b: Run) -> tuple[Pair, ...]:
    """Pairs conditions by name, then by equal load, and then the rest from the lightest up.

    Renaming a condition must not hide a heavier load from the verdict.
    """
    matcher = _Matcher(a.conditions_without_twins, b.conditions_without_twins)
    matcher.by(lambda name: load_of(a, name), lambda name: load_of(b, name))
    left_a = sorted(matcher.left[0], key=lambda name: _weight(a, name))
    left_b = sorted(matcher.left[1], key=lambda name: _weight(b, name))
    if a.conditions_without_twins == [BASELINE]:
        left_a = [BASELINE]
    for rank, name in enumerate(left_b if left_a else ()):
        matcher.pairs[name] = left_a[min(rank, len(left_a) - 1)]
    return matcher.result()
