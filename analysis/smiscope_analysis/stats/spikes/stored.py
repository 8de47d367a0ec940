# SPDX-License-Identifier: MIT
"""Keeps an explanation as a run, which needs neither the events' file nor the recording."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from smiscope_analysis.readers.run import Run
from smiscope_analysis.readers.tables import damaged_file, read_table
from smiscope_analysis.stats.distribution import Distribution
from smiscope_analysis.stats.sources import Source
from smiscope_analysis.stats.spikes.explanation import Explanation
from smiscope_analysis.stats.spikes.join import Attribution, Reason, Spikes
from smiscope_analysis.stats.spikes.offset import ClockOffset
from smiscope_analysis.stats.spikes.outline import Outline
from smiscope_core.model import Notice, Result, SmiscopeError, Trial
from smiscope_core.store import Store

_SUMMARY, _SPIKES = "explanation.json", "spikes.csv"
_LATENCIES, _SMIS = "latencies.csv", "smi-points.csv"
_REASONS = pd.Index([reason.name.lower() for reason in Reason])


class _Summary(BaseModel):
    machine: str | None
    method: str
    threshold_ns: int
    usual_ns: int
    slack_ns: int
    sources: tuple[Source, ...]
    by_chance: float | None
    explained_by_chance: float | None
    p_value: float | None
    recorded_ns: list[tuple[int, int]]
    smis: int
    offset: ClockOffset | None
    notices: tuple[Notice, ...]


def save_explanation(explanation: Explanation, folder: Path) -> None:
    """Writes a run to a new or empty folder."""
    found, events = explanation.found, explanation.events
    fields = vars(found.spikes) | vars(found.outline) | vars(found) | vars(explanation)
    trial = Trial(index=1, target=explanation.machine or "imported", workload="events")
    store = Store.create(folder, "explain", explanation.file, {}, [trial])
    store.record_facts(trial.target, explanation.facts)
    (stored,) = store.trials()
    stored.start()
    stored.raw.path(_SUMMARY).write_text(_Summary(**fields).model_dump_json(indent=1), "utf-8")
    time_ns, length_ns = found.outline.points()
    tables: dict[str, dict[str, Any]] = {
        _SPIKES: {
            "line": explanation.line,
            "start_ns": found.spikes.start_ns,
            "latency_ns": found.spikes.latency_ns,
            "reason": pd.Categorical.from_codes(found.reason, _REASONS),
            "source": found.source,
            "without_min_ns": found.without_min_ns,
            "without_max_ns": found.without_max_ns,
        },
        _LATENCIES: {"latency_us": events.values_us, "count": events.counts},
        _SMIS: {"time_ns": time_ns, "length_ns": length_ns},
    }
    for name, columns in tables.items():
        pd.DataFrame(columns).to_csv(stored.raw.path(name), index=False)
    stored.finish(Result())


def explanation_of(run: Run) -> Explanation:
    return run.cached("explanation", lambda: _read(run))


def _read(run: Run) -> Explanation:
    if run.kind != "explain" or not run.finished:
        problem = next(iter(run.damaged.values()), "It holds no finished explanation.")
        raise SmiscopeError(f"{run.store.folder}: {problem} Run `smiscope explain` again.")
    (stored,) = run.finished
    try:
        summary = _Summary.model_validate_json(stored.raw.text(_SUMMARY))
    except ValueError as error:
        raise damaged_file(stored.raw, _SUMMARY, error) from error
    spikes, latencies, smis = (
        read_table(stored.raw, name) for name in (_SPIKES, _LATENCIES, _SMIS)
    )
    reason = _REASONS.get_indexer(pd.Index(spikes.pop("reason"))).astype(np.int64)
    columns = {name: spikes[name].to_numpy(np.int64) for name in spikes.columns}
    start_ns, end_ns = columns["start_ns"], columns["start_ns"] + columns["latency_ns"]
    found = Attribution(
        Spikes(start_ns, end_ns, summary.threshold_ns, summary.usual_ns, summary.slack_ns),
        reason,
        columns["source"],
        summary.sources,
        columns["without_min_ns"],
        columns["without_max_ns"],
        summary.by_chance,
        summary.explained_by_chance,
        summary.p_value,
        Outline(summary.recorded_ns, summary.smis, [smis.to_numpy(np.int64).T]),
    )
    return Explanation(
        run.manifest.name,
        found,
        columns["line"],
        Distribution.from_counts(latencies["latency_us"], latencies["count"]),
        summary.machine,
        run.facts(stored.trial.target),
        summary.method,
        summary.notices,
        summary.offset,
    )
