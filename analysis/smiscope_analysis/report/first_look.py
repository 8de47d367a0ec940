# SPDX-License-Identifier: MIT
"""Sums up the plan `tour` on one screen, for someone who has yet to read the manual."""

from smiscope_analysis.readers.run import Run
from smiscope_analysis.stats.effects import effects_of, loaded_effects
from smiscope_analysis.stats.series import Series, all_series
from smiscope_analysis.stats.speed import speed
from smiscope_analysis.stats.ticks.totals import TickTotals, cases_of
from smiscope_analysis.stats.trials import measured
from smiscope_analysis.text import counted, listed, quantity
from smiscope_core.model import BASELINE

_FRAMES_PER_S = 60
_DEADLINE_US = 1e6 / _FRAMES_PER_S


def first_look(run: Run) -> dict[str, str] | None:
    """Returns the text by heading, or None for any other run and for one that lacks a result."""
    if (run.manifest.name, run.workloads, len(run.targets)) != ("tour", ["frames"], 1):
        return None
    loads = list(filter(run.is_loaded, run.conditions))
    ticks = {case.condition: traced.totals for case, traced in cases_of(run).items()}
    series = {one.metric.name: one for some in all_series(run).values() for one in some}
    whole = all(one.status == "ok" for one in measured(run)) and list(ticks) == run.conditions
    if not (whole and loads) or any(map(run.stalls, loads)) or run.limits:
        return None
    done = (
        f"A program drew frames, as a game does, on {run.targets[0]} ({run.source()}). It ran "
        f"without SMIs and under these loads, in {counted(len(run.manifest.schedule), 'trial')}:"
    )
    return {
        "Done": "\n".join([done, *(f'  "{name}": {run.describe(name)}' for name in loads)]),
        "Speed": _speed(series["frame_rate"]),
        "Timer": _timer({name: ticks[name] for name in (BASELINE, *loads)}),
        "Deadline": _deadline(series["frame_time_max"]),
    }


def _under(condition: str) -> str:
    return "without SMIs" if condition == BASELINE else f'under "{condition}"'


def _speed(series: Series) -> str:
    loaded = loaded_effects(series)
    lost = [f"{1 - speed(effect).value:.1%} {_under(effect.condition)}" for effect in loaded]
    taken = [f"{effect.paused_share:.1%}" for effect in loaded]
    sentences = [
        f"Its frame rate fell by {listed(lost)}. The SMIs took {listed(taken)} of the time."
    ]
    sentences += [
        f"A sham, which is the generator without its SMIs, cost {1 - speed(effect.sham).value:.1%} "
        f"{_under(effect.condition)}; that is subtracted."
        for effect in loaded
        if effect.sham
    ]
    return " ".join(sentences)


def _timer(ticks: dict[str, TickTotals]) -> str:
    longest = [f"{quantity(t.gaps.max_us or 0, 'us', 3)} {_under(c)}" for c, t in ticks.items()]
    late = sum(totals.late for totals in ticks.values())
    by_smis = sum(totals.late_smi for totals in ticks.values())
    return (
        f"The longest tick interval was {listed(longest)}. Of {counted(late, 'late tick')}, "
        f"{by_smis:,} are put down to an SMI."
    )


def _deadline(slowest: Series) -> str:
    took = [
        f"{quantity(effect.value, 'us', 3)} {_under(name)} "
        f"({'missed' if effect.value > _DEADLINE_US else 'held'})"
        for name, effect in effects_of(slowest).items()
        if not slowest.run.is_sham(name)
    ]
    return (
        f"For {_FRAMES_PER_S} frames a second, each may take {quantity(_DEADLINE_US, 'us', 3)}. "
        f"The slowest took {listed(took)}."
    )
