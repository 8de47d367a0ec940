# SPDX-License-Identifier: MIT
"""Cuts EPA-RIMM's Checks into Tasks, packs those into Bins and seals them, with no I/O."""
