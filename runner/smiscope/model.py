# SPDX-License-Identifier: MIT
"""This is where programs import the error that smiscope raises for bad input."""

from smiscope_core.model import SmiscopeError

__all__ = ["SmiscopeError"]
