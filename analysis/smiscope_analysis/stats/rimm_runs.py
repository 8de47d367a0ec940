# SPDX-License-Identifier: MIT
"""This module computes the figures of `rimm check` and `rimm bench`, as their JSON has them."""

from typing import Any

import pandas as pd

from smiscope_analysis.readers.rimm import (
    costs_of,
    inspector_info,
    read_bins,
    read_rimm_table,
    rimm_files,
)
from smiscope_analysis.readers.run import Run
from smiscope_analysis.readers.workload import during_failure
from smiscope_analysis.text import counted
from smiscope_core.model import US, Verdict, judge, rimm
from smiscope_core.model.options import RimmOptions

ALL_STEPS = (*rimm.STEPS, "exit")


def figures(run: Run) -> dict[str, Any]:
    def compute() -> dict[str, Any]:
        about, costs = inspector_info(run), costs_of(run)
        own = _check(run) if run.workloads == ["check"] else {"sizes": _records(step_table(run))}
        return own | {
            "sha_instructions": about["sha"] == "1",
            "aes_instructions": about["aes"] == "1",
            "hash_cost_us": costs.per_byte_ns * 1024 / US,
            "per_task_us": costs.per_task_ns / US,
            "per_bin_us": costs.per_bin_ns / US,
        }

    return run.cached("inspection", compute)


def step_table(run: Run) -> pd.DataFrame:
    """Returns each step's mean time in microseconds, by the Bin's Tasks and bytes."""
    means = read_bins(rimm_files(run)).drop(columns="phase").groupby(["tasks", "bytes"]).mean()
    times = {f"{step}_us": means[f"{step}_ns"] / US for step in ALL_STEPS}
    share = means["hash_ns"] / means["length_ns"]
    totals = {"smi_us": means["length_ns"] / US, "hashing_share": share}
    return pd.DataFrame(times | totals).reset_index()


def bin_figures(bins: pd.DataFrame, budget_ns: int) -> dict[str, float]:
    lengths_ns = bins["length_ns"]
    return {
        "longest_smi_us": float(lengths_ns.max() / US),
        "within_budget": float((lengths_ns <= budget_ns).mean()),
        "hashing_share": float(bins["hash_ns"].sum() / lengths_ns.sum()),
    }


def check_verdict(run: Run) -> Verdict:
    """Fails on any alert. A missing Result is one too, since an attacker would hold it back."""
    checks, alerts = _checks_and_alerts(run)
    stored = run.finished[0]
    notices = (during_failure(run, stored), *(stored.result.notices if stored.result else ()))
    measured = (checks["outcome"] == "unchanged").any()
    breach = f"There {'is' if len(alerts) == 1 else 'are'} {counted(len(alerts), 'alert')}."
    return judge(
        breach=breach if len(alerts) else None,
        blockers=(notice for notice in notices if notice and notice.blocks_pass),
        proof="Nothing that was measured had changed." if measured else None,
    )


def _check(run: Run) -> dict[str, Any]:
    raw, budget_ns = rimm_files(run), RimmOptions.of(run.manifest).bin_ns
    bins = read_bins(raw)
    checks, alerts = _checks_and_alerts(run)
    verdict, failure = check_verdict(run), during_failure(run, run.finished[0])
    return {
        "verdict": verdict.outcome,
        "reason": verdict.message,
        "error": failure and failure.text,
        "tasks": int(checks["tasks"].sum()),
        "bins": int((bins["phase"] == "provision").sum()),
        "bytes": int(checks["bytes"].sum()),
        "smis": len(bins),
        "budget_us": budget_ns / US,
        **bin_figures(bins, budget_ns),
        "changed": _records(alerts[alerts["kind"] == "changed"].drop(columns="kind")),
        "missing": _records(alerts[alerts["kind"] == "missing"].drop(columns="kind")),
        "checks": _records(checks),
    }


def _checks_and_alerts(run: Run) -> tuple[pd.DataFrame, pd.DataFrame]:
    def read() -> tuple[pd.DataFrame, pd.DataFrame]:
        checks = read_rimm_table(rimm_files(run), rimm.CHECKS, rimm.CHECK_COLUMNS)
        return checks, read_rimm_table(rimm_files(run), rimm.ALERTS, rimm.ALERT_COLUMNS)

    return run.cached("rimm tables", read)


def _records(frame: pd.DataFrame) -> list[dict[Any, Any]]:
    return frame.astype(object).where(frame.notna(), None).to_dict("records")
