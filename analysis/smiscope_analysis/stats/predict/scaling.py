# SPDX-License-Identifier: MIT
"""This module predicts a job's speed at each size, with pauses in step and independent."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from smiscope_analysis.models.cluster_traces import Timeline
from smiscope_analysis.stats.predict import estimate
from smiscope_analysis.stats.predict.estimate import MAX_SIMULATED_NODES, Prediction, Simulate, Why
from smiscope_analysis.text import counted, listed, span
from smiscope_core.model import US, Notice, PauseTrace, Say
from smiscope_core.model.cluster_job import ClusterJob
from smiscope_core.model.metrics import warnings_json

Phases = Literal["independent", "in-step"]

_WHY_NOT_SIMGRID: Mapping[Why, str] = {
    "nodes": f"SimGrid is used for up to {MAX_SIMULATED_NODES:,}",
    "messages": "the job sends too much for SimGrid",
    "long trace": "SimGrid would take too long to meet the rarest pauses",
}
_FEW_PAUSES = 20
_MANY_LOOPS = 8


@dataclass(frozen=True)
class Forecast:
    traces: Sequence[PauseTrace]
    job: ClusterJob
    phases: Phases
    """These are the phases that were asked for."""
    seed: int
    independent: Sequence[Prediction]
    in_step: Sequence[Prediction]
    lacks_simgrid: bool = False

    def rows(self) -> list[dict[str, Any]]:
        rows = []
        for apart, together in zip(self.independent, self.in_step, strict=True):
            asked = apart if self.phases == "independent" else together
            both = {"independent": apart.row()["speed"], "in_step": together.row()["speed"]}
            rows.append(asked.row() | {f"speed_{name}": speed for name, speed in both.items()})
        return rows

    def trace_rows(self) -> list[dict[str, Any]]:
        return [
            {
                "trace": trace.name,
                "pauses": len(trace.starts_ns),
                "loop_us": trace.loop_ns / US,
                "max_us": max(trace.lengths_ns, default=0) / US,
                "share": sum(trace.lengths_ns) / trace.loop_ns,
            }
            for trace in self.traces
        ]

    def fields(self) -> dict[str, Any]:
        job = self.job
        return {
            "source": "model",
            "predictions": self.rows(),
            "phases": self.phases,
            "test": job.test,
            "step_us": job.step_ns / US,
            "message_bytes": job.message_bytes,
            "latency_us": job.latency_ns / US,
            "bandwidth_bit_s": job.bandwidth,
            "blocking": job.blocking,
            "seed": self.seed,
            "traces": self.trace_rows(),
            **warnings_json(self.notices()),
        }

    def notices(self) -> list[Notice]:
        of_traces = (notice for trace in self.traces for notice in trace.notices)
        return list(dict.fromkeys([*self._model_notices(), *self._trace_notices(), *of_traces]))

    def _model_notices(self) -> Iterator[Notice]:
        if self.lacks_simgrid:
            yield Notice(
                "closed-form-model",
                "The figures are the closed-form model's, as SimGrid cannot run on this machine. "
                "It has no network, and ignores --blocking.",
                "For SimGrid, use Debian or Ubuntu on x86-64.",
            )
        ignores = ", and ignores --blocking" if self.job.blocking else ""
        for why, reason in _WHY_NOT_SIMGRID.items():
            if sizes := [f"{p.nodes:,}" for p in self.independent if p.closed_form == why]:
                yield Notice(
                    "closed-form-model",
                    f"The figures for {listed(sizes)} nodes are the closed-form model's, as "
                    f"{reason}. It has no network{ignores}.",
                )
        if sparse := sorted(
            {p.nodes for p in (*self.independent, *self.in_step) if p.is_undersampled}
        ):
            yield Notice(
                "trace-undersampled",
                f"On {listed([f'{n:,}' for n in sparse])} nodes, the model did not get through the "
                "trace often enough to be sure of meeting its rarest pauses.",
                "Give it a shorter part that holds them.",
            )

    def _trace_notices(self) -> Iterator[Notice]:
        sizes = [p.nodes for p in self.independent]
        if small := [f"{nodes:,}" for nodes in sizes if nodes < len(self.traces)]:
            yield Notice(
                "traces-unused",
                f"Nodes take the {len(self.traces):,} traces in turn, so jobs of {listed(small)} "
                "have only the first ones.",
            )
        for trace in self.traces:
            if 0 < len(trace.starts_ns) < _FEW_PAUSES and sizes[-1] >= _MANY_LOOPS:
                yield Notice(
                    "trace-too-short",
                    f"{trace.name} has only {counted(len(trace.starts_ns), 'pause')} in "
                    f"{span(trace.loop_ns / US)}. On many nodes the rare, long ones decide.",
                    "Unless its pauses are all alike, record for longer.",
                )


def forecast(
    traces: Sequence[PauseTrace],
    job: ClusterJob,
    sizes: Sequence[int],
    phases: Phases,
    seed: int,
    simulate: Simulate | None,
    say: Say,
) -> Forecast:
    """Predicts for the `sizes`, which rise. Without `simulate` it uses the closed form."""
    fleet = [Timeline.of(trace) for trace in traces]
    independent = []
    for nodes in sizes:
        say(f"Modelling {counted(nodes, 'node')}")
        if simulate:
            independent.append(estimate.independent(fleet, nodes, job, seed, simulate))
        else:
            independent.append(estimate.closed_form(fleet, nodes, job, seed))
    in_step = estimate.in_step(fleet, sizes, job, seed)
    return Forecast(traces, job, phases, seed, independent, in_step)
