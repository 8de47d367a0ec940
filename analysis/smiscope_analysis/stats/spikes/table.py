# SPDX-License-Identifier: MIT
"""Lists spikes with their labels."""

from typing import Any

import numpy as np
import pandas as pd

from smiscope_analysis.stats.spikes.join import Attribution, Label, Reason
from smiscope_analysis.stats.spikes.overlap import Times
from smiscope_core.model import US


def spike_table(found: Attribution, chosen: Times | slice = slice(None)) -> pd.DataFrame:
    def names(kind: type[Label | Reason], codes: Times) -> Any:
        return pd.Categorical.from_codes(codes[chosen], pd.Index([x.name.lower() for x in kind]))

    periods_us = np.array([*(source.period_us for source in found.sources), None], np.float64)
    return pd.DataFrame(
        {
            "start_ns": found.spikes.start_ns[chosen],
            "latency_us": found.spikes.latency_ns[chosen] / US,
            "label": names(Label, found.label),
            "reason": names(Reason, found.reason),
            "source_period_us": periods_us[found.source[chosen]],
            "without_min_us": found.without_min_ns[chosen] / US,
            "without_max_us": found.without_max_ns[chosen] / US,
        }
    )
