# SPDX-License-Identifier: MIT
"""This section lists the logs that a run was imported from, and what was read in each."""

import pandas as pd

from smiscope_analysis.names import in_words
from smiscope_analysis.readers.imports.runs import file_name
from smiscope_analysis.readers.run import Run
from smiscope_analysis.report.elements import Row, Section, Table
from smiscope_analysis.report.formats import count, in_unit
from smiscope_analysis.stats.trials import measured
from smiscope_analysis.text import bounded, listed

_MAX_FINDINGS = 12


def _value(row: Row) -> str:
    return bounded(in_unit("value")(row), row["bound"])


def section(run: Run) -> Section:
    files, values, findings = [], [], []
    for one in measured(run):
        name, tool = file_name(run, one.stored), one.trial.workload
        files.append((one.trial.index, name, tool, one.dose.smi_count))
        rows = [
            {"File": name, "Metric": m.name, "value": m.value, "unit": m.unit, "bound": m.bound}
            for _, m in one.metrics()
        ]
        values += rows
        if "imported" in one.readings:  # The other logs have sections of their own.
            phrases = [f"{in_words(str(row['Metric']))} {_value(row)}" for row in rows]
            findings.append(f"{name} ({tool}): {listed(phrases, 2)}.")
    tables = (
        Table(
            "files",
            "Files",
            pd.DataFrame(files, columns=["Trial", "File", "Tool", "smi_count"]),
            "An SMI that reaches every CPU counts once. Files of one tool count as replicates.",
            formats={"Trial": None, "File": None, "Tool": None, "SMIs": count("smi_count")},
        ),
        Table(
            "imported",
            "What was read",
            pd.DataFrame(values),
            formats={"File": None, "Metric": None, "Value": _value},
        ),
    )
    return Section("Imported logs", tuple(findings[:_MAX_FINDINGS]), tables=tables)
