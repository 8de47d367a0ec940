# SPDX-License-Identifier: MIT
"""These are the metrics of the probe `accounting`."""

from smiscope_analysis.readers.accounting import accounts_of, lost_records
from smiscope_analysis.readers.run import Run
from smiscope_core.model import Metric, Notice, Reading
from smiscope_core.store import StoredTrial

_LOST = Notice(
    "records-dropped",
    "SystemTap dropped accounting records, so the CPU times are too low.",
    "See the trial's accounting.log.",
)


def measure(run: Run, stored: StoredTrial) -> Reading | None:
    accounts = accounts_of(run, stored)
    if accounts is None:
        return None
    names = {"billed": "runtime_ms", "by_ticks": "total_ms", "by_tsc": "tsc_ms", "ran": "ran_ms"}
    metrics = (Metric(f"cpu_time_{name}", accounts[key] / 1000, "s") for name, key in names.items())
    return Reading(tuple(metrics), (_LOST,) if lost_records(stored.raw) else ())
