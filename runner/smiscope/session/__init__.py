# SPDX-License-Identifier: MIT
"""A session locks a machine for a while, and leaves it as it was found."""

from smiscope.session.authorise import Permits, authorise
from smiscope.session.lock import Session, open_session

__all__ = ["Permits", "Session", "authorise", "open_session"]
