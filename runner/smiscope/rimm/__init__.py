# SPDX-License-Identifier: MIT
"""These are EPA-RIMM's managers, which run on the client."""
