# SPDX-License-Identifier: MIT
"""EPA-RIMM's managers, which run on the client."""
