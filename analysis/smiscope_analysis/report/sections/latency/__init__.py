# SPDX-License-Identifier: MIT
"""This section shows the latencies of the workloads and imported logs that keep their samples."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from smiscope_analysis.readers.run import Run
from smiscope_analysis.readers.workload import workload_of
from smiscope_analysis.report.elements import Section, Table
from smiscope_analysis.report.formats import count
from smiscope_analysis.report.limit_wording import misses_in_words
from smiscope_analysis.report.sections.latency.charts import charts
from smiscope_analysis.stats import grouped
from smiscope_analysis.stats.distribution import Distribution
from smiscope_analysis.stats.latency import Curve, curves
from smiscope_analysis.stats.phases import is_locked
from smiscope_analysis.text import listed, quantity
from smiscope_core.model import BASELINE, Notice

_MAX_PANELS = 8
_FOR_P999 = 1000
_COLUMNS = {
    "min": "Least (us)",
    "p50": "Median (us)",
    "p99": "99% (us)",
    "p999": "99.9% (us)",
    "max": "Most (us)",
}
_CAPTION = (
    "All threads or CPUs, and all blocks, together. Overflows lie past the histogram's end and "
    "were not measured one by one; they count as long as the maximum."
)


def tails(run: Run) -> dict[str, Distribution]:
    """Returns the tails by workload or tool, since two runs' imported files differ in name."""
    parts = defaultdict(list)
    for curve in curves(run):
        if curve.distribution:
            parts[f"{curve.trial.workload}, {curve.label}"].append(curve.distribution)
    return {key: Distribution.pooled(some) for key, some in parts.items()}


def section(run: Run) -> Section | None:
    panels = grouped(curves(run), lambda curve: curve.panel)
    if not panels:
        return None
    shown = list(panels.items())[:_MAX_PANELS]
    caption = _CAPTION
    if len(shown) < len(panels):
        caption += f" Only the first {len(shown)} are drawn."
    return Section(
        "Latency",
        tuple(text for panel, some in shown for text in _findings(run, panel, some)),
        tuple(chart for panel, some in shown for chart in charts(run, panel, some)),
        (_table(curves(run), caption),),
        tuple(_locked_phases(run)),
    )


def _table(some: Sequence[Curve], caption: str) -> Table:
    frame = pd.DataFrame(map(_row, some)).astype({"samples": "Int64"})
    bounds = list(frame.filter(like="bounds").columns)
    formats = {"Source": None, "Series": None, "Samples": count("samples")}
    formats |= dict.fromkeys([*_COLUMNS.values(), "Overflows", *bounds])
    frame = frame.fillna(dict.fromkeys(bounds, ""))
    return Table("latency", "Quantiles", frame, caption, formats=formats)


def _row(curve: Curve) -> dict[str, object]:
    return {
        "Source": curve.panel,
        "Series": curve.label,
        "samples": curve.figures.get("samples"),
        **{heading: curve.figures.get(name, math.nan) for name, heading in _COLUMNS.items()},
        "Overflows": curve.overflows if curve.distribution else None,
        **_bounds(curve),
    }


def _bounds(curve: Curve) -> dict[str, str]:
    """Returns cells that name those of the row's figures which are only bounds."""
    cells = {
        f"Only {bound} bounds": ", ".join(
            heading.removesuffix(" (us)")
            for name, heading in _COLUMNS.items()
            if name in curve.metrics and curve.metrics[name].bound == bound
        )
        for bound in ("upper", "lower")
    }
    return {heading: names for heading, names in cells.items() if names}


def _findings(run: Run, panel: str, some: Sequence[Curve]) -> Iterator[str]:
    """Yields a panel's findings. In a plan, the section on effects covers the maximum."""
    if run.kind == "import":
        phrases = list(map(_phrase, some[:4]))
        only_maximum = [f"the longest {some[0].label} was {_quantity(some[0], 'max')}"]
        if phrases != only_maximum or run.import_options.limit_ns is None:  # Its verdict has it.
            yield f"{panel} ({some[0].trial.workload}): {'; '.join(phrases)}."
    elif len(run.targets) > 1:
        for condition in run.conditions[:2]:
            own = [curve for curve in some if curve.trial.condition == condition]
            own.sort(key=lambda curve: -curve.figures.get("max", 0))
            phrases = [f"{_quantity(curve, 'max')} on {curve.trial.target}" for curve in own]
            if len(own) > 1:
                yield (
                    f'{panel}, under "{run.label(condition)}": the longest latency was '
                    f"{listed(phrases, 4)}."
                )
    else:
        yield from _tail_finding(run, panel, some)


def _tail_finding(run: Run, panel: str, some: Sequence[Curve]) -> Iterator[str]:
    """Words the 99.9th percentile, which frequent short SMIs can move without the maximum."""
    enough = (curve for curve in some if curve.figures.get("samples", 0) >= _FOR_P999)
    known = {curve.trial.condition: curve for curve in enough if "p999" in curve.figures}
    baseline = known.pop(BASELINE, None)
    if baseline and known:
        worst = max(known.values(), key=lambda curve: curve.figures["p999"])
        text = f"{panel}: 99.9% of the latencies were at most {_quantity(baseline, 'p999')}"
        if worst.figures["p999"] > baseline.figures["p999"]:
            yield (
                f"{text} in the baseline, and at most {_quantity(worst, 'p999')} under "
                f'"{worst.label}", the worst load by this measure.'
            )
        else:
            yield f"{text}, in the baseline and under the loads alike.{_rare_tail(baseline, known)}"


def _rare_tail(baseline: Curve, loaded: Mapping[str, Curve]) -> str:
    """Words a longer maximum, since rare pauses do harm without moving the percentile."""
    worst = max(loaded.values(), key=lambda curve: curve.figures.get("max", 0))
    if worst.figures.get("max", 0) <= baseline.figures.get("max", math.inf):
        return ""
    return (
        f' But the longest was {_quantity(worst, "max")} under "{worst.label}", against '
        f"{_quantity(baseline, 'max')} in the baseline."
    )


def _quantity(curve: Curve, name: str) -> str:
    return quantity(curve.figures.get(name, math.nan), "us")


def _phrase(curve: Curve) -> str:
    figures = curve.figures
    if figures.get("samples") == 0 and curve.test.thresholded:
        return f"no {curve.label} above the threshold"
    if figures.get("samples") == 0:
        return f"no sample of {curve.label}"
    reached = [figures.get(name, 0) for name in ("max", "max_at_least")]
    text = f"the longest {curve.label} was {_quantity(curve, 'max')}"
    if max(reached) > 0 and ("max" not in figures or curve.metrics["max"].bound == "lower"):
        text = f"the longest {curve.label} was at least {quantity(max(reached), 'us')}"
    if curve.split and curve.split.periodic and len(curve.split.sources) > 1:
        each = (source.in_words("gap") for source in curve.split.sources)
        text += f". By source: {'; '.join(each)}"
    elif "period" in figures:
        text += f", and the gaps have a period of {quantity(figures['period'], 's')}"
    if "p999" in figures and figures.get("samples", 0) >= _FOR_P999:
        samples = f"{figures['samples']:,.0f}"
        text += f", and 99.9% of {samples} samples took at most {_quantity(curve, 'p999')}"
    if curve.kept and curve.deadline_us:
        late = int(curve.kept.counts[curve.kept.values_us > curve.deadline_us].sum())
        text += f". {misses_in_words(late, curve.kept.total, curve.deadline_us, 'sample')}"
    return text


def _locked_phases(run: Run) -> Iterator[Notice]:
    planned = dict.fromkeys(curve.trial.workload for curve in curves(run))
    for workload in planned if run.manifest.kind == "plan" else ():
        for condition in () if workload_of(run, workload).slides else run.conditions_of(workload):
            if is_locked(run, workload, condition):
                yield Notice(
                    "phase-locked",
                    f'The cycles of {workload} and the period of "{condition}" lock in phase, '
                    "so a trial's latencies can show all of its pauses or none.",
                    'Run more blocks, each at its own phase, or use timing = "random".',
                )
