# SPDX-License-Identifier: MIT
"""These are the raw files of EPA-RIMM's work, which docs/runs.md describes."""

BINS = "bins.csv"
"""Each SMI has a row: its phase, Tasks and bytes, and the time of the whole and of each step."""
STEPS = ("entry", "copy", "verify", "decrypt", "hash", "walk", "encrypt", "sign")
BIN_COLUMNS = ("phase", "tasks", "bytes", "length_ns", *(f"{step}_ns" for step in STEPS))
INSPECTOR = "inspector.txt"
"""This has `key: value` lines on the processor's instructions and the Bins' cost model."""
CHECKS = "checks.csv"
CHECK_COLUMNS = ("check", "tasks", "bytes", "outcome")
TASKS = "tasks.csv"
TASK_COLUMNS = ("check", "address", "bytes", "sha256")
ALERTS = "alerts.csv"
ALERT_COLUMNS = ("check", "kind", "address", "symbol", "bytes", "exact", "sightings")
