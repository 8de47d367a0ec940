# SPDX-License-Identifier: MIT
"""EPA-RIMM's scheduling, which does no I/O: Checks cut into Tasks, and Tasks packed into Bins."""
