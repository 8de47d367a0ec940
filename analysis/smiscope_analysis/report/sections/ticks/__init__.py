# SPDX-License-Identifier: MIT
"""This section shows the timer jitter that the tick probes traced; see docs/jitter.md."""

from collections.abc import Iterator, Mapping
from fractions import Fraction

from smiscope_analysis.readers.run import Run
from smiscope_analysis.report.elements import Section
from smiscope_analysis.report.sections.ticks.charts import charts
from smiscope_analysis.report.sections.ticks.tables import tables
from smiscope_analysis.stats import grouped
from smiscope_analysis.stats.distribution import Distribution
from smiscope_analysis.stats.ticks.gaps import TOLERANCE_US
from smiscope_analysis.stats.ticks.totals import Case, Repeats, TickTotals, case_name, cases_of
from smiscope_analysis.text import listed
from smiscope_core.model import BASELINE, SECOND, US, Notice

_MAX_TARGETS = 4


def tails(run: Run) -> dict[str, Distribution]:
    cases = cases_of(run).items()
    return {case_name(run, case): r.totals.gaps for case, r in cases if r.totals.gaps.total}


def section(run: Run) -> Section | None:
    cases = cases_of(run)
    if not cases:
        return None
    return Section(
        "Timer ticks",
        findings=tuple(findings(run, cases)),
        charts=tuple(charts(run, cases)),
        tables=tuple(tables(run, cases)),
        notices=tuple(locked_phases(run, cases)),
    )


def findings(run: Run, cases: Mapping[Case, Repeats]) -> Iterator[str]:
    ticking = [case for case, repeats in cases.items() if repeats.totals.gaps.total]
    ticking.sort(key=lambda case: -(cases[case].totals.gaps.max_us or 0))
    if worst := [own[0] for own in grouped(ticking, lambda case: case.target).values()]:
        others = [
            f"{(cases[case].totals.gaps.max_us or 0) / 1000:,.2f} ms ({case_name(run, case)})"
            for case in worst[1:]
        ]
        elsewhere = (
            f" On the other targets it was {listed(others, _MAX_TARGETS)}." if others else ""
        )
        yield _largest_gap(run, worst[0], cases[worst[0]]) + elsewhere
    yield from _steadiest({case: cases[case] for case in ticking if case.condition == BASELINE})

    case = max(cases, key=lambda case: cases[case].totals.slept_through or 0)
    if slept := cases[case].totals.slept_through:
        yield (
            f"A tickless CPU slept through {slept:,} SMIs ({case_name(run, case)}): "
            "those delay no tick, but each wakes the processor."
        )


def _largest_gap(run: Run, case: Case, repeats: Repeats) -> str:
    totals, trial = repeats.totals, repeats.worst
    text = (
        f"The longest tick interval was {(totals.gaps.max_us or 0) / 1000:,.2f} ms "
        f"({case_name(run, case)}), against a period of {1000 / trial.hz:.3g} ms"
    )
    if (totals.catchup_max or 0) > 1:
        text += f", and up to {totals.catchup_max} jiffies were caught up at once"
    causes = _late_causes(totals, case.target in run.manifest.injectors)
    return f"{text}. {causes} Traced by {trial.tracer}."


def _late_causes(totals: TickTotals, hosted: bool) -> str:
    if not totals.late:
        return "No tick was late."
    causes = {
        "by an SMI of the host" if hosted else "by an SMI": totals.late_smi,
        "by a stall": totals.late_stall,
        "with no SMI": totals.late_other,
        "of unknown cause": totals.late_unknown,
    }
    parts = ", ".join(f"{count:,} {cause}" for cause, count in causes.items() if count)
    return f"Late ticks there: {parts}."


def _steadiest(baselines: Mapping[Case, Repeats]) -> Iterator[str]:
    """Ranks the targets by the delay past the period, so that HZ may differ between them."""
    delays_us: dict[str, float] = {}
    for case, repeats in baselines.items():
        delay_us = max((repeats.totals.gaps.max_us or 0) - 1e6 / repeats.worst.hz, 0)
        delays_us[case.target] = max(delays_us.get(case.target, 0), delay_us)
    if len(delays_us) > 1:
        (best, min_us), *_, (worst, max_us) = sorted(delays_us.items(), key=lambda item: item[1])
        verdict = (
            "too close to choose by" if max_us - min_us < TOLERANCE_US else f"{best} is steadier"
        )
        yield (
            f"Without injected SMIs, the longest delay of a tick ranged from {min_us:,.0f} us "
            f"({best}) to {max_us:,.0f} us ({worst}): {verdict}."
        )


def locked_phases(run: Run, cases: Mapping[Case, Repeats]) -> Iterator[Notice]:
    """Warns where short, regular pauses meet only a few points of the tick's period."""
    loads = dict.fromkeys((case.condition, repeats.worst.hz) for case, repeats in cases.items())
    for condition, hz in loads:
        load = run.load(condition)
        if load is None or load.period_ns is None or load.longest_ns * hz >= SECOND:
            continue
        step_ns = SECOND / hz / Fraction(load.period_ns * hz, SECOND).denominator
        if step_ns > max(load.longest_ns, TOLERANCE_US * US) / 2:
            yield Notice(
                "phase-locked",
                f'The period of "{run.label(condition)}" locks in phase with the tick of {hz} Hz, '
                "so in a trial its pauses delay the tick every time or never.",
                'For tick figures, give the condition timing = "random".',
            )
