# SPDX-License-Identifier: MIT
"""Writes method.txt, which says how a machine was measured."""

from collections.abc import Mapping

from smiscope.agent.counter import COUNTERS, explain_no_count
from smiscope_core.model import Facts
from smiscope_core.model.detection import UNKNOWN
from smiscope_core.store import StoredTrial


def agent_facts(
    totals: Mapping[str, str], facts: Facts, *, as_root: bool, no_msr: str | None = None
) -> dict[str, str | None]:
    """Returns a guest's steal time, and the facts about the counter if the agent read it."""
    found = {key: totals.get(key) for key in ("steal_begin", "steal_end") if facts.in_guest}
    if not (kind := totals.get("counter")):
        return found
    why = None
    if totals["smi_count"] == UNKNOWN:
        why = explain_no_count(kind, int(totals["perf_errno"]), facts, as_root=as_root)
    return found | {"counter": COUNTERS.get(kind), "no_count": why and f"{why} {no_msr or ''}"}


def write_status(stored: StoredTrial, name: str, status: Mapping[str, str | None]) -> None:
    lines = (f"{key}: {' '.join(text.split())}\n" for key, text in status.items() if text)
    stored.raw.path(name).write_text("".join(lines), encoding="utf-8")
