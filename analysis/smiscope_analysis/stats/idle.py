# SPDX-License-Identifier: MIT
"""Works out what a plan's SMIs do to idle states, wake-ups and power, net of their shams.

The generator's timer wakes a CPU, and the governor, which sees that timer coming, keeps the CPU in
a shallow state. So only the difference from a sham can be put down to the SMIs.
"""

from collections.abc import Iterator

import pandas as pd

from smiscope_analysis.stats.effects import Effect, effects_of
from smiscope_analysis.stats.intervals import Interval, slope_by_block
from smiscope_analysis.stats.power import Subject
from smiscope_analysis.stats.series import Series
from smiscope_analysis.stats.speed import added_rate_hz
from smiscope_core.model import BASELINE

_COLUMNS = ("pauses", "condition", "block", "smis_per_s", "smm_percent", "net", "generator")


def main_state(subject: Subject) -> Series | None:
    """Returns the idle state in which the baseline spent the most time, if any is known."""
    idle = (subject.series.get(name) for name in subject.states if name != "busy")
    known = [series for series in idle if series and series.points.get(BASELINE)]
    return max(known, key=lambda series: effects_of(series)[BASELINE].value, default=None)


def masked_effects(subject: Subject) -> dict[str, Effect]:
    """Returns the sham's effect on the main state, for each condition whose SMIs it would hide."""
    state = main_state(subject)
    effects = effects_of(state).values() if state else ()
    return {e.condition: e.sham for e in effects if e.sham and e.is_masked}


def net_changes(series: Series | None) -> pd.DataFrame:
    """Returns a row for each trial under SMIs whose block also has a sham and a baseline.

    `net` is the trial less its sham, and `generator` is that sham less the baseline. The rate is
    that of the hardware's SMI counter, beyond the sham's.
    """
    return pd.DataFrame(_net_rows(series) if series else (), columns=_COLUMNS)


def _net_rows(series: Series) -> Iterator[tuple[object, ...]]:
    run, base = series.run, series.points.get(BASELINE, {})
    for condition, twin in run.twins.items():
        load = run.load(condition)
        if not (load and load.is_smi and "injector" in run.loaded(condition)):
            continue
        own, shams = (series.points.get(name, {}) for name in (condition, twin))
        for replicate in sorted(own.keys() & shams.keys() & base.keys()):
            point, sham = own[replicate], shams[replicate]
            yield (
                load.describe_pauses(),
                condition,
                replicate[0],
                added_rate_hz(point.measured.dose, sham.measured.dose, stalls=False),
                100 * point.measured.dose_columns()["smm_fraction"],
                point.value - sham.value,
                sham.value - base[replicate].value,
            )


def net_per(changes: pd.DataFrame, dose: str) -> Interval:
    """Returns the net change for each unit of `smis_per_s` or `smm_percent`."""
    return slope_by_block(zip(changes["block"], changes[dose], changes["net"], strict=True))
