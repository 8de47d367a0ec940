# SPDX-License-Identifier: MIT
"""Reports what a plan's SMIs did to sleep, wake-ups and power, net of the generator's share."""

import math
from collections.abc import Iterator
from dataclasses import astuple
from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from smiscope_analysis.readers.run import Run
from smiscope_analysis.report import style, wording
from smiscope_analysis.report.elements import Chart, Format, Row, Table
from smiscope_analysis.report.formats import cell
from smiscope_analysis.stats.effects import Effect, effects_of, loaded_effects
from smiscope_analysis.stats.idle import main_state, masked_effects, net_changes, net_per
from smiscope_analysis.stats.intervals import Interval
from smiscope_analysis.stats.power import Subject
from smiscope_analysis.stats.residency import WAKEUPS, WITHOUT_SMM
from smiscope_analysis.text import listed, quantity
from smiscope_core.model import Notice

_MIN_POINTS = 1
"""A smaller difference in residency, in percentage points, is left to the table."""
_CAPTION = (
    "Residency in the state in which the baseline slept most. The kernel counts time in SMM as "
    "sleep, so its own figure is too high; Residency has that time taken out. Generator is the "
    "sham's change from the baseline, and SMIs the change from the sham, in percentage points. "
    "Wake-ups are those of all CPUs for each SMI, beyond the sham's."
)
_FORMATS: dict[str, Format | None] = {
    "Condition": None,
    "SMIs a second": cell("smis_per_s", "{:,.1f}".format, ""),
    "In SMM": cell("smm_percent", "{:.2f}%".format, ""),
    "By the kernel": cell("kernel_percent", "{:.1f}%".format, ""),
    "Residency": cell("residency_percent", "{:.1f}%".format, ""),
    "Generator": cell("generator_points", "{:+.2f}".format, ""),
    "SMIs": lambda row: "hidden" if row["masked"] else _with_interval(row, "net_points", "+"),
    "Wake-ups": lambda row: _with_interval(row, "wakeups_per_smi"),
}


def _with_interval(row: Row, name: str, sign: str = "") -> str:
    value, low, high = (_round(row[f"{name}{end}"], sign) for end in ("", "_low", "_high"))
    return f"{value} ({low} to {high})" if low else value


def _round(value: float, sign: str = "") -> str:
    return "" if math.isnan(value) else f"{value:{sign}z.2f}"


def _in_words(estimate: Interval, unit: str) -> str:
    value, low, high = map(_round, astuple(estimate))
    return f"{value} {unit} ({f'95% interval {low} to {high}' if low else 'no interval'})"


def table(run: Run, found: list[Subject]) -> Table:
    frame = pd.DataFrame(row for subject in found for row in _rows(run, subject))
    formats = {"Source": None, **_FORMATS} if len(found) > 1 else _FORMATS
    return Table(
        "power-net", "Sleep and wake-ups, net of the sham", frame, _CAPTION, False, formats
    )


def _rows(run: Run, subject: Subject) -> Iterator[dict[str, object]]:
    state, masked = main_state(subject), masked_effects(subject)
    if state is None:
        return
    wakeups = net_changes(subject.series.get(WAKEUPS))
    for name, effect in effects_of(state).items():
        if run.is_sham(name):
            continue
        unknown, counted = Interval(math.nan), effects_of(subject.series.get(WAKEUPS, state))[name]
        net = effect.net.change if effect.net and name not in masked else unknown
        per_smi = net_per(wakeups[wakeups["condition"] == name], "smis_per_s")
        yield {
            "Source": subject.title,
            "Condition": run.label(name),
            "state": state.metric.name,
            "smis_per_s": counted.dose("smi_count") / counted.dose("elapsed_s"),
            "smm_percent": 100 * effect.dose("smm_fraction"),
            "kernel_percent": _by_kernel(subject, effect),
            "residency_percent": effect.value,
            "generator_points": (effect.sham.change if effect.sham else unknown).value,
            "masked": name in masked,
            **_columns("net_points", net),
            **_columns("wakeups_per_smi", per_smi),
        }


def _columns(name: str, estimate: Interval) -> dict[str, float]:
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}


def _by_kernel(subject: Subject, effect: Effect) -> float:
    """Returns the kernel's own figure for the same state, which the hardware's counters lack."""
    name = effect.series.metric.name
    own = subject.series.get(name.removesuffix(WITHOUT_SMM)) if name.endswith(WITHOUT_SMM) else None
    return effects_of(own)[effect.condition].value if own else math.nan


def findings(run: Run, subject: Subject) -> Iterator[str]:
    if state := main_state(subject):
        name = subject.columns[state.metric.name].heading
        masked, effects = masked_effects(subject), loaded_effects(state)
        clear = [e for e in effects if e.is_net and e.condition not in masked]
        if largest := max(clear, key=lambda e: abs(e.change.value), default=None):
            which = ", the load that moved it most" if len(clear) > 1 else ""
            yield (
                f"residency ({name}) {wording.effect_in_words(largest)} under "
                f"{_name(largest)}{which}. {wording.describe_generator_share(largest)}"
            )
        changes = net_changes(state)
        yield from _sleep_lost(changes[~changes["condition"].isin(masked)])
        yield from _masking(name, masked)
        yield from _kernel_error(subject, effects)
    # A workload that sleeps between cycles loses wake-ups of its own to each long SMI.
    if state and run.workload_table(state.workload).get("name") == "idle":
        yield from _wakeup_findings(run, subject)


def _name(effect: Effect) -> str:
    return f'"{effect.condition}" ({effect.series.run.describe(effect.condition)})'


def _sleep_lost(changes: pd.DataFrame) -> Iterator[str]:
    """Sets short SMIs against long ones, by the sleep that the same time in SMM costs."""
    lost = {
        str(kind): net_per(own, "smm_percent").mapped(-1) for kind, own in changes.groupby("pauses")
    }
    known = sorted((one.value, kind) for kind, one in lost.items() if one.low > 0)
    if len(known) > 1:
        lowest, highest = (
            f"{_in_words(lost[kind], 'points')} with {kind}" for _, kind in (known[0], known[-1])
        )
        yield f"each 1% of time in SMM lowers that residency by between {lowest} and {highest}."


def _masking(name: str, masked: dict[str, Effect]) -> Iterator[str]:
    if masked:
        worst = min(masked.values(), key=lambda sham: sham.value)
        before, after = (quantity(value, "%", 3) for value in (worst.baseline, worst.value))
        names = listed([f'"{condition}"' for condition in masked])
        yield (
            f"with no SMI at all, the generator's timer takes residency ({name}) from {before} to "
            f"{after}. That hides what SMIs do to it under {names}; the generator `chipset` "
            "needs no timer for each SMI."
        )


def _kernel_error(subject: Subject, effects: list[Effect]) -> Iterator[str]:
    wrong = [e for e in effects if _by_kernel(subject, e) - e.value >= _MIN_POINTS]
    if worst := max(wrong, key=lambda e: _by_kernel(subject, e) - e.value, default=None):
        yield (
            f"the kernel counts time in SMM as sleep. Under {_name(worst)} it reports "
            f"{_by_kernel(subject, worst):.1f}% in that state, of which {worst.value:.1f}% is left "
            "once the time in SMM is taken out."
        )


def _wakeup_findings(run: Run, subject: Subject) -> Iterator[str]:
    """Describes the most frequent kind of asynchronous SMI, and of timer-driven SMI."""
    changes = net_changes(subject.series.get(WAKEUPS))
    changes = changes[changes["smis_per_s"] > 0]
    for is_async, some in changes.groupby(changes["condition"].map(run.generator) == "chipset"):
        kind = some.sort_values("smis_per_s")["pauses"].iloc[-1]
        wakeups = _in_words(net_per(some[some["pauses"] == kind], "smis_per_s"), "wake-ups")
        if is_async:
            yield f"each of the {kind}, which are asynchronous, causes {wakeups}."
        else:
            yield f"each of the {kind} adds {wakeups}, as its timer has already woken CPU 0."


def missing_shams(run: Run, subject: Subject) -> Notice | None:
    """Returns a warning if residency or power was measured under a load that has no sham."""
    series = main_state(subject) or subject.series.get(subject.main_meter or "")
    measured = series.points if series else {}
    alone = [
        f'"{name}"'
        for name in filter(run.is_loaded, measured)
        if run.twins.get(name) not in measured
    ]
    if not alone:
        return None
    return Notice(
        "sham-missing",
        f"There is no sham for {listed(alone, 4)}, so a change in residency or power there may be "
        "the work of the generator's timer. It is not put down to SMIs.",
        "Run the plan again, without sham = false.",
    )


def charts(subject: Subject) -> Iterator[Chart]:
    state, masked = main_state(subject), masked_effects(subject)
    heading = subject.columns[state.metric.name].heading if state else ""
    for name, what, series, axis in (
        ("residency", "C-state residency", state, f"Change in {heading} (points)"),
        ("wakeups", "wake-ups", subject.series.get(WAKEUPS), "Added wake-ups (per second)"),
        ("watts", "power", subject.series.get(subject.main_meter or ""), "Change in power (W)"),
        ("frequency", "frequency", subject.series.get("bzy_mhz"), "Change in frequency (MHz)"),
    ):
        changes = net_changes(series).dropna(subset="smis_per_s")
        changes = changes[changes["smis_per_s"] > 0]
        caption = (
            "Each mark is a trial less the sham of its block, against the rise of the SMI counter. "
            "A grey cross is that sham less the baseline, which is the generator's share."
        )
        if masked and name != "wakeups":
            changes = changes.assign(net=changes["net"].mask(changes["condition"].isin(masked)))
            caption += " Where that share hides the effect of the SMIs, only the cross is drawn."
        if len(changes):
            title, draw = subject.about(f"SMIs against {what}"), partial(_draw, changes, axis)
            yield Chart(f"power-{name}-{subject.title}", title, caption, subject.source, draw)


def _draw(changes: pd.DataFrame, axis: str, ax: Axes) -> None:
    if changes["smis_per_s"].max() > 20 * changes["smis_per_s"].min():
        ax.set_xscale("log")
    if changes[["net", "generator"]].abs().max().max() > 20:
        ax.set_yscale("symlog", linthresh=1, linscale=0.5)
    for number, (kind, own) in enumerate(changes.groupby("pauses", sort=False)):
        color, means = style.color(number), own.groupby("condition")[["smis_per_s", "net"]].mean()
        ax.plot(*means.sort_values("smis_per_s").to_numpy().T, color=color, linewidth=1)
        label = style.plain(str(kind), 60)
        ax.plot(own["smis_per_s"], own["net"], style.marker(number), color=color, label=label)
    style.plot_shams(ax, changes["smis_per_s"], changes["generator"])
    ax.set(xlabel="SMI count (per second)", ylabel=style.plain(axis))
    style.legend_below(ax)
