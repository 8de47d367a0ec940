# SPDX-License-Identifier: MIT
"""Works out the SMIs' times, lengths and sources from the sampler's output."""

import numpy as np

from smiscope_analysis.readers.sample_log import SampleLog
from smiscope_analysis.stats.timeline import NO_SOURCE, SmiTimeline


def sampled_timeline(log: SampleLog) -> SmiTimeline | None:
    """Returns None if there was no counter to be trusted."""
    if log.smi_count is None:
        return None
    return SmiTimeline(
        log.started_ns,
        log.started_ns + log.elapsed_ns,
        log.clock,
        *(log.column(name) for name in ("start_ns", "end_ns", "smis", "min_ns")),
        likely_ns=np.zeros(len(log.windows), np.int64),
        source=np.full(len(log.windows), NO_SOURCE),
    )
