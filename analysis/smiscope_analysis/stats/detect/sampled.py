# SPDX-License-Identifier: MIT
# SPDX-License-Identifier: MIT
"""This module works out the figures of `detect --passive` from the sampler's output."""

from typing import Any

import numpy as np
import pandas as pd

from smiscope_analysis.readers.sample_log import SampleLog
from smiscope_analysis.stats.detect.rhythm import MIN_TO_CALL_IRREGULAR
from smiscope_analysis.stats.sampled import sampled_timeline, time_in_smm
from smiscope_analysis.stats.sampled.lengths import max_lengths_ns, max_noise_ns
from smiscope_analysis.stats.sources import Source
from smiscope_core.model import SECOND, US

WINDOW_COLUMNS = ("start_unix_s", "window_us", "smis", "min_us", "likely_us", "source")
MAX_SMIS_PER_SAMPLE = 0.15
"""SMIs that come more often than this may keep a period that the sampler cannot see."""


def sampled_figures(log: SampleLog, limit_ns: int) -> dict[str, Any]:
    """Returns the fields of a `Summary` that the sampler gives, apart from the count."""
    figures: dict[str, Any] = {
        "method": "sampler",
        "cpus": str(log.cpu),
        "sample_us": log.period_ns / US,
    }
    timeline, smm = sampled_timeline(log), time_in_smm(log)
    if not (timeline and smm):
        return figures
    max_ns, is_over = max_lengths_ns(log), timeline.min_ns > limit_ns
    is_unbounded = (max_ns > limit_ns) & ~is_over
    hits = int(np.count_nonzero(timeline.min_ns))
    longest_ns = max(log.smi_max_ns or 0, int(timeline.min_ns.max(initial=0)))
    return figures | {
        "coverage": min(log.watched_ns / log.elapsed_ns, 1),
        "noise_us": max_noise_ns(log) / US,
        "smi_gaps": hits,
        "unseen": smm.smi_count - hits,
        "joined_gaps": int(np.count_nonzero((timeline.smis > 1) & (timeline.min_ns == longest_ns))),
        "max_us": longest_ns / US or None,
        "over_limit": int(is_over.sum()),
        "unbounded": int(timeline.smis[is_unbounded].sum()),
        "unbounded_max_us": int(max_ns[is_unbounded].max(initial=0)) / US or None,
        "smm_fraction": smm.fraction,
        "smm_fraction_low": smm.low,
        "smm_fraction_high": smm.high,
        "other_max_us": (log.other_max_ns or 0) / US or None,
        "sources": timeline.sources if timeline.sources or not smm.smi_count else None,
        **_pattern(timeline.sources, smm.smi_count * log.period_ns / log.elapsed_ns),
    }


def _pattern(sources: tuple[Source, ...], smis_per_sample: float) -> dict[str, Any]:
    periodic = [source for source in sources if source.period_us]
    total = sum(source.count for source in sources)
    share = sum(source.count for source in periodic) / (total or 1)
    if len(periodic) == 1 and share >= 0.75:
        return {
            "regularity": "regular",
            "period_us": periodic[0].period_us,
            "burst": periodic[0].burst,
        }
    if share >= 0.5:
        return {"regularity": "regular"}
    can_tell = total >= MIN_TO_CALL_IRREGULAR and smis_per_sample <= MAX_SMIS_PER_SAMPLE
    return {"regularity": "irregular" if can_tell else None}


def window_table(log: SampleLog) -> pd.DataFrame | None:
    """Returns a row for each window that held SMIs, with its time of day and their length."""
    if not (timeline := sampled_timeline(log)):
        return None
    timings = np.array([*(source.timing for source in timeline.sources), ""])
    columns = (
        log.clock.unix_ns(timeline.start_ns) / SECOND if log.clock else np.nan,
        (timeline.end_ns - timeline.start_ns) / US,
        timeline.smis,
        timeline.min_ns / US,
        np.where(timeline.likely_ns > 0, timeline.likely_ns / US, np.nan),
        pd.Categorical(timings[timeline.source]),
    )
    return pd.DataFrame(dict(zip(WINDOW_COLUMNS, columns, strict=True)))
