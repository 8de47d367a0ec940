# SPDX-License-Identifier: MIT
"""This section lists what was run, and on which machines."""

import json

import pandas as pd

from smiscope_analysis.readers.run import Run
from smiscope_analysis.report import effect_tables
from smiscope_analysis.report.elements import Section, Table
from smiscope_analysis.stats import grouped
from smiscope_analysis.text import UNKNOWN
from smiscope_core.model import Facts

_NOT_FOR_VENDORS = ("hostname", "mitigations")
"""The page of `detect` is made to be mailed, and these facts would help an attacker."""


def section(run: Run) -> Section:
    tables = [
        Table("conditions", "Conditions", _conditions(run)),
        Table("workloads", "Workloads", _workloads(run)),
        Table("facts", "Machines", _facts(run), "A fact that no machine gave is left out."),
    ]
    return Section("Setup", tables=tuple(table for table in tables if len(table.frame)))


def _conditions(run: Run) -> pd.DataFrame:
    return pd.DataFrame(
        {"Condition": name, "Load": run.describe(name), "Settings": load.consent_text()}
        for name in run.conditions
        if (load := run.load(name))
    )


def _workloads(run: Run) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Workload": name,
            "Keys": ", ".join(
                f"{key} = {json.dumps(value, ensure_ascii=False)}"
                for key, value in table.items()
                if value is not None
            ),
        }
        for name in run.workloads
        if (table := run.workload_table(name))
    )


def _facts(run: Run) -> pd.DataFrame:
    machines = {name: facts.model_dump() for name, facts in run.manifest.facts.items()}
    rows = []
    for fact in Facts.model_fields:
        values = {name: facts[fact] for name, facts in machines.items()}
        if set(values.values()) <= {None, UNKNOWN}:
            continue
        if run.kind == "detect" and fact in _NOT_FOR_VENDORS:
            continue
        texts = {name: UNKNOWN if v is None else str(v) for name, v in values.items()}
        if len(machines) < effect_tables.MANY_TARGETS:
            rows.append({"Fact": fact} | texts)
            continue
        for text, names in grouped(texts, texts.__getitem__).items():
            where = "all" if len(names) == len(machines) else ", ".join(names)
            rows += [] if fact == "hostname" else [{"Fact": fact, "Value": text, "Machines": where}]
    return pd.DataFrame(rows)
