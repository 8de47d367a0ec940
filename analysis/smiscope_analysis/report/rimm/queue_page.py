# SPDX-License-Identifier: MIT
"""This module makes the findings, tables and page of a simulated queue."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import pandas as pd

from smiscope_analysis.models.rimm.simulation import simulate
from smiscope_analysis.names import capitalised
from smiscope_analysis.report.elements import Headline, KeyFigure, Section, Table
from smiscope_analysis.report.page import write_model_page
from smiscope_analysis.report.rimm import wording
from smiscope_analysis.report.rimm.charts import fill_chart, variation_chart
from smiscope_analysis.report.rimm.variations import standard_variations, sweeps, varied_inputs
from smiscope_analysis.report.rimm.wording import INPUTS, MAIN, OUTPUTS, input_in_words
from smiscope_analysis.stats.rimm import Estimate, estimate_row, input_row
from smiscope_analysis.text import number
from smiscope_core.model import US
from smiscope_core.rimm.queue import Packed


def summary(estimates: Sequence[Estimate]) -> Section:
    first = estimates[0]
    if len(estimates) == 1:
        findings = (wording.growth_in_words(first), wording.bins_in_words(first))
        return Section("Results (model)", findings, tables=(_outputs(first),))
    growing = sum(one.queue == "grows" for one in estimates)
    near = sum(one.queue == "near its limit" for one in estimates)
    finding = f"Model: the queue grows without end in {growing} of the {len(estimates)} scenarios"
    finding += f", and is near its limit in {near}." if near else "."
    return Section("Results (model)", (finding,), tables=(_sweep(estimates),))


def _outputs(estimate: Estimate) -> Table:
    rows = []
    for name, (title, unit) in OUTPUTS.items():
        found = estimate.outputs[name]
        cycles = estimate.outputs.get(name.removesuffix("_s") + "_cycles")
        in_cycles = f"{cycles.value:.2e}" if cycles and cycles.value > 0 else ""
        texts = wording.mean_in_words(found, unit), wording.interval_in_words(found, unit)
        rows.append((title, *texts, in_cycles))
    frame = pd.DataFrame(rows, columns=["Output", "Mean", "95% interval", "In cycles"])
    return Table("outputs", "The queue (model)", frame, wording.seeds_in_words(estimate))


def _sweep(estimates: Sequence[Estimate]) -> Table:
    varied, rows = varied_inputs(estimates), []
    for one in estimates:
        inputs = input_row(one.scenario)
        row = {INPUTS[name]: input_in_words(inputs[name]) for name in varied}
        for name in MAIN[:-1]:
            title, unit = OUTPUTS[name]
            row[title] = wording.mean_in_words(one.outputs[name], unit)
        needed = number(one.bins_needed_per_second, 3)
        rows.append(row | {"Queue": one.queue, "Bins needed a second": needed})
    seeds = len(estimates[0].seeds)
    caption = f"Means over {seeds} seeds." if seeds > 1 else "One seed."
    caption += " The simulation's data and `--json` have every output, with its interval."
    return Table("outputs", "The queue (model)", pd.DataFrame(rows), caption)


def _history(estimate: Estimate) -> pd.DataFrame:
    rows: list[tuple[int, float, int, float, str]] = []

    def note(time_s: float, packed: list[Packed]) -> None:
        alike = groupby((p.task.check, p.arrival, p.task.cost_ns / US, p.priority) for p in packed)
        contents = (
            f"{len(list(same))} x {cost_us:g} us of {name} {arrival} at priority {priority}"
            for (name, arrival, cost_us, priority), same in alike
        )
        work_us = sum(one.task.cost_ns for one in packed) / US
        rows.append((len(rows), time_s, len(packed), work_us, "; ".join(contents)))

    simulate(estimate.scenario, estimate.seeds[0], note)
    return pd.DataFrame(rows, columns=["bin", "time_s", "tasks", "work_us", "contents"])


def _inputs(estimates: Sequence[Estimate]) -> Table:
    rows = [input_row(one.scenario) for one in estimates]
    values = {
        title: "; ".join(dict.fromkeys(filter(None, (input_in_words(row[name]) for row in rows))))
        for name, title in INPUTS.items()
    }
    seeds = estimates[0].seeds
    values["Seeds"] = f"{seeds[0]} to {seeds[-1]}" if len(seeds) > 1 else str(seeds[0])
    shown = [(title, value) for title, value in values.items() if value]
    return Table("inputs", "Inputs", pd.DataFrame(shown, columns=["Input", "Value"]))


def write_queue_page(estimates: Sequence[Estimate], folder: Path) -> Path:
    first = estimates[0]
    history, own = _history(first), list(sweeps(estimates))
    around = list(standard_variations(first, varied_inputs(estimates)))
    rows = [{"figure": v.name} | estimate_row(one) for v in around for one in v.estimates]
    sections = [
        summary(estimates),
        Section("Bins (model)", charts=(fill_chart(first, history),)),
        Section("Your sweep (model)", charts=tuple(map(variation_chart, own))),
        Section("Other policies, sizes and rates (model)", charts=(*map(variation_chart, around),)),
        Section("Inputs", tables=(_inputs(estimates),)),
    ]
    data = {"simulation": pd.DataFrame(map(estimate_row, estimates)), "bins": history}
    data |= {"variations": pd.DataFrame(rows)} if rows else {}
    return write_model_page(folder, _headline(estimates), sections, data)


def _headline(estimates: Sequence[Estimate]) -> Headline:
    first, finding = estimates[0], summary(estimates).findings[0]
    answer, _, detail = finding.removeprefix("Model: ").removesuffix(".").partition(": ")
    which = "in the first scenario" if estimates[1:] else ""
    figures = (
        KeyFigure(title, wording.mean_in_words(first.outputs[name], unit), which)
        for name in MAIN[:4]
        for title, unit in [OUTPUTS[name]]
    )
    return Headline(
        "Does EPA-RIMM's queue keep up with its Checks?",
        f"{capitalised(answer)}.",
        tuple(figures),
        detail and f"{capitalised(detail)}.",
        replaces=(finding,),
    )
