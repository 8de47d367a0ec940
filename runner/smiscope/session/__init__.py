# SPDX-License-Identifier: MIT
"""A machine that is ours for a while, and is left as it was found."""

from smiscope.session.holding import Session, hold

__all__ = ["Session", "hold"]
