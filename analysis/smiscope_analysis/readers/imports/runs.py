# SPDX-License-Identifier: MIT
"""Stores imported logs as a run, with a trial for each file and tool. These are replicates."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from smiscope_analysis.readers.imports.files import ColumnOptions, ImportedFile
from smiscope_analysis.readers.run import Run
from smiscope_core.model import Result, SmiscopeError, Trial
from smiscope_core.model.options import ImportOptions
from smiscope_core.store import Store, StoredTrial

TARGET = "imported"
LOG = "log.txt"
"""This raw file holds the log's text in UTF-8."""


def save_run(
    logs: Sequence[ImportedFile],
    folder: Path,
    column: ColumnOptions | None = None,
    limit_ns: int | None = None,
) -> None:
    """Writes a run to a new or empty folder."""
    sources = [(log, tool) for log in logs for tool in log.readings]
    blocks: Counter[str] = Counter()
    schedule = []
    for index, (_, tool) in enumerate(sources, 1):
        blocks[tool] += 1
        schedule.append(Trial(index=index, target=TARGET, workload=tool, block=blocks[tool]))
    names = tuple(log.name.encode(errors="replace").decode() for log, _ in sources)
    title = names[0] if len(logs) == 1 else f"{len(logs)} imported logs"
    options = ImportOptions(files=names, latency=column and asdict(column), limit_ns=limit_ns)
    store = Store.create(folder, "import", title, options.stored(), schedule)
    for stored, (log, _) in zip(store.trials(), sources, strict=True):
        stored.start()
        stored.raw.path(LOG).write_text(log.text, encoding="utf-8", newline="")
        stored.finish(Result())


def tool_of(run: Run, stored: StoredTrial) -> str | None:
    """Returns the tool that wrote a trial's log, or None in a run that was not imported."""
    return stored.trial.workload if run.manifest.kind == "import" else None


def file_name(run: Run, stored: StoredTrial) -> str:
    """Returns the name of a trial's file, with the trial's number where two files share one."""
    names, index = run.import_options.files, stored.trial.index
    if len(names) < index:
        return f"log {index}"
    twins = [t for t, n in zip(run.manifest.schedule, names, strict=False) if n == names[index - 1]]
    shared = sum(trial.workload == stored.trial.workload for trial in twins) > 1
    return f"{names[index - 1]} ({index})" if shared else str(names[index - 1])


def log_text(stored: StoredTrial) -> str:
    if not stored.raw.has(LOG):
        raise SmiscopeError(f"Trial {stored.trial.index} has lost its {LOG}; import the log again.")
    return stored.raw.text(LOG)
