# SPDX-License-Identifier: MIT
"""Weighs how often spikes fit SMIs against how often they would if the two were unrelated.

The spikes are shifted in time, all together, so that their own rhythm and bursts are kept.
Spikes of like length are a group, since SMIs of one length say nothing of spikes of another.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from smiscope_analysis.stats.spikes.overlap import Mask, Times, Windows
from smiscope_core.model import SECOND

Floats = NDArray[np.float64]

SIGNIFICANCE = 0.05
_SHIFTS = 399
_MAX_SHIFTED = 1500
"""At most about so many spikes of a group are shifted."""
_MIN_REACH_NS = 8 * SECOND
_REACH_LENGTHS = 100
_SHARES = np.linspace(0, 1, 2001)[1:-1]
"""These are the shares of a group's spikes that SMIs may have caused, all equally likely."""
_FRACTIONS = np.append(0, np.random.default_rng(0).uniform(-1, 1, _SHIFTS))
"""The first is no shift, and gives what was observed."""


def length_groups(length_ns: Times) -> Times:
    """Numbers the spikes' groups from 0. A group's lengths are within a factor of two."""
    octaves = np.frexp(length_ns)[1].astype(np.int64)
    return np.asarray(np.cumsum(np.bincount(octaves) > 0)[octaves] - 1)


def shifted_sample(groups: Times) -> Mask:
    """Chooses the spikes to be shifted."""
    share = _MAX_SHIFTED / np.bincount(groups)[groups]
    return np.asarray(np.random.default_rng(0).random(len(groups)) < share)


@dataclass
class Trials:
    """This counts, for each shift and group, the spikes tried and those that an SMI can fit."""

    groups: int
    tried: Times = field(init=False)
    fits: Times = field(init=False)

    def __post_init__(self) -> None:
        self.tried, self.fits = np.zeros((2, _SHIFTS + 1, self.groups), np.int64)

    def add_shifted(
        self,
        windows: Windows,
        recorded_ns: tuple[int, int],
        spikes: tuple[Times, Times, Times, Times],
        slack_ns: int,
    ) -> None:
        """Shifts spikes, given by their starts, lengths, needed time in SMM, and groups."""
        start_ns, length_ns, needed_ns, groups = spikes
        first_ns, last_ns = recorded_ns
        # Short shifts keep a spike among the SMIs of its own time, should their rate change.
        reach_ns = np.maximum(_REACH_LENGTHS * (length_ns + slack_ns), _MIN_REACH_NS)
        reach_ns = np.minimum(2 ** np.ceil(np.log2(reach_ns)), (last_ns - first_ns) / 2)
        moved_ns = start_ns + (_FRACTIONS[:, None] * reach_ns).astype(np.int64)
        shifts, which = np.nonzero((moved_ns >= first_ns) & (moved_ns + length_ns <= last_ns))
        moved_ns, cells = moved_ns[shifts, which], shifts * self.groups + groups[which]
        held_ns = windows.max_inside(moved_ns, moved_ns + length_ns[which], slack_ns)
        fitting, size = cells[held_ns >= needed_ns[which]], self.fits.size
        self.tried += np.bincount(cells, minlength=size).reshape(-1, self.groups)
        self.fits += np.bincount(fitting, minlength=size).reshape(-1, self.groups)

    def set_drawn(self, group: int, fits: Mask, chance: float) -> None:
        """Draws a group's trials at random, for spikes that fit with a known probability."""
        drawn = np.random.default_rng(group).binomial(len(fits), chance, _SHIFTS)
        self.fits[:, group], self.tried[:, group] = np.append(fits.sum(), drawn), len(fits)

    @property
    def chance(self) -> Floats:
        """Returns for each group the probability that an unrelated spike fits."""
        return np.asarray(self.fits[1:].sum(axis=0) / np.maximum(self.tried[1:].sum(axis=0), 1))

    @property
    def p_value(self) -> float:
        """Returns the share of the shifts that stand out as much, in all or in some group."""
        return self._p_value(slice(None))

    def _p_value(self, groups: slice) -> float:
        fits, tried = (
            np.column_stack((counts[:, groups], counts[:, groups].sum(axis=1)))
            for counts in (self.fits, self.tried)
        )
        if not tried[0, -1]:
            return 1
        # A shift moves some spikes out of the recording, so it is judged by the rest.
        shares = np.ma.divide(fits, tried)[tried[:, -1] > 0]
        scores = ((shares - shares.mean(axis=0)) / (shares.std(axis=0) + 1e-9)).max(axis=1)
        return float(np.mean(scores >= scores[0]))

    def confidence(self, group: int, fits: Mask) -> float:
        """Returns the probability that a spike of a group which fits an SMI was caused by it."""
        if self._p_value(slice(group, group + 1)) > SIGNIFICANCE:
            return 0
        fitting, fit_chance = int(fits.sum()), _SHARES + (1 - _SHARES) * self.chance[group]
        weights = softmax(fitting * np.log(fit_chance) + (len(fits) - fitting) * np.log1p(-_SHARES))
        return float(weights @ (_SHARES / fit_chance))
