# SPDX-License-Identifier: MIT
"""Predicts how soon a change is seen, if one range is checked repeatedly in a pause budget."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr

from smiscope_core.model import SECOND, US
from smiscope_core.rimm.tasks import CostModel

TURBOT = CostModel(per_byte_ns=135_300 / 4096, per_bin_ns=260 * US)
"""These costs are from Delgado 2020: SHA-256 on a MinnowBoard Turbot (table 4.5), and the
prototype's shortest SMI (table 2.1), which we take for the fixed cost of each."""
EMPIRICAL_LIMIT_NS = 1500 * US
"""The dissertation gives this limit on one SMI, as well as that of BITS (table 2.1)."""


@dataclass(frozen=True)
class CoverageModel:
    length_bytes: int
    budget_ns: int
    """No SMI may be longer than this."""
    share: float
    """SMIs may take at most this share of the time."""
    costs: CostModel = TURBOT
    passes_per_second: float | None = None
    """Passes are requested at this rate. By default, each starts when the last has ended."""

    @property
    def task_bytes(self) -> int:
        """Returns the size of a Bin's only Task, as one wastes least, or 0 if nothing fits."""
        room_ns = self.budget_ns - self.costs.per_bin_ns
        whole = self.costs.task_ns(self.length_bytes) <= room_ns
        return self.length_bytes if whole else self.costs.longest_bytes(room_ns)

    @property
    def smi_ns(self) -> int:
        return self.costs.per_bin_ns + self.costs.task_ns(self.task_bytes)

    @property
    def bins_per_second(self) -> float:
        return self.share * SECOND / self.smi_ns

    @property
    def bins_per_pass(self) -> int:
        return -(-self.length_bytes // self.task_bytes)

    @property
    def hashing_share(self) -> float:
        """Returns the share of each SMI that is spent on hashing."""
        return self.costs.per_byte_ns * self.task_bytes / self.smi_ns

    @property
    def pass_s(self) -> float:
        return self.bins_per_pass / self.bins_per_second if self.task_bytes else math.inf

    @property
    def grows(self) -> bool:
        return (self.passes_per_second or 0) * self.pass_s > 1

    @property
    def revisit_s(self) -> float:
        """Returns the time between two readings of a byte, for which a change can go unseen."""
        return max(self.pass_s, 1 / self.passes_per_second if self.passes_per_second else 0)

    def chance_seen(self, lasting_s: float) -> float:
        """Returns the chance of seeing a change within one Task, made blind to the schedule."""
        return min(lasting_s / self.revisit_s, 1)

    def share_seen(self, lasting_s: float, changes: int) -> tuple[float, float]:
        """Returns the range that holds the share of changes seen, with a probability of 95%."""
        at_most = bdtr(np.arange(changes + 1), changes, self.chance_seen(lasting_s))
        low, high = np.searchsorted(at_most, (0.025, 0.975))
        return float(low) / changes, float(high) / changes
