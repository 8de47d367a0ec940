# SPDX-License-Identifier: MIT
"""EPA-RIMM without I/O: Checks cut into Tasks, Tasks packed into Bins, and Bins sealed."""
