# SPDX-License-Identifier: MIT
"""The figures of `rimm check` and `rimm bench`, which are also the keys of their JSON."""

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
    """Means in microseconds, by the Bin's Tasks and bytes."""
    means = read_bins(rimm_files(run)).drop(columns="phase").groupby(["tasks", "bytes"]).mean()
    times = {f"{step}_us": means[f"{step}_ns"] / US for step in ALL_STEPS}
    share = means["hash_ns"] / means["length_ns"]
    return pd.DataFrame(
        times | {"smi_us": means["length_ns"] / US, "hashing_share": share}
    ).reset_index()


def bin_figures(bins: pd.DataFrame, budget_ns: int) -> dict[str, float]:
    lengths_ns = bins["length_ns"]
    return {
        "longest_smi_us": float(lengths_ns.max() / US),
        "within_budget": float((lengths_ns <= budget_ns).mean()),
        "hashing_share": float(bins["hash_ns"].sum() / lengths_ns.sum()),
    }


def check_verdict(run: Run) -> Verdict:
    """A Result that never came counts as a change, since an attacker would hold it back."""
    raw, stored = rimm_files(run), run.finished[0]
    checks = read_rimm_table(raw, rimm.CHECKS, rimm.CHECK_COLUMNS)
    alerts = len(read_rimm_table(raw, rimm.ALERTS, rimm.ALERT_COLUMNS))
    notices = (during_failure(run, stored), *(stored.result.notices if stored.result else ()))
    measured = (checks["outcome"] == "unchanged").any()
    return judge(
        breach=f"There {'is' if alerts == 1 else 'are'} {counted(alerts, 'alert')}."
        if alerts
        else None,
        blockers=(notice for notice in notices if notice and notice.blocks_pass),
        proof="Nothing that was measured had changed." if measured else None,
    )


def _check(run: Run) -> dict[str, Any]:
    raw, budget_ns = rimm_files(run), RimmOptions.of(run.manifest).bin_ns
    bins = read_bins(raw)
    checks = read_rimm_table(raw, rimm.CHECKS, rimm.CHECK_COLUMNS)
    alerts = read_rimm_table(raw, rimm.ALERTS, rimm.ALERT_COLUMNS)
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
        **{
            k: _records(alerts[alerts["kind"] == k].drop(columns="kind"))
            for k in ("changed", "missing")
        },
        "checks": _records(checks),
    }


def _records(frame: pd.DataFrame) -> list[dict[Any, Any]]:
    return frame.astype(object).where(frame.notna(), None).to_dict("records")
