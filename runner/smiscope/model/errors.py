# SPDX-License-Identifier: MIT
"""The one exception that users see."""


class SmiscopeError(Exception):
    """A failure that the user can act on. Its text names the cause and the fix."""
