# SPDX-License-Identifier: MIT
"""The verdict that a stored run has by itself, whichever command made it."""

from dataclasses import replace

from smiscope_analysis.readers.run import Run
from smiscope_analysis.readers.workload import limits_of
from smiscope_analysis.report.limit_wording import limits_verdict
from smiscope_analysis.report.sections.budget import budget_verdict
from smiscope_analysis.report.sections.detect import answers
from smiscope_analysis.report.sections.verdicts import verdicts
from smiscope_analysis.stats.budget import budgets
from smiscope_analysis.stats.inspection import check_verdict
from smiscope_core.model import Verdict, worst_verdict


def own_verdict(run: Run) -> Verdict | None:
    """Returns None for a run that had no limit to keep."""
    named = run.cached("own verdicts", lambda: _verdicts(run))
    if len(named) > 1:
        named = [(n, replace(v, reason=f"{n}: {v.reason}") if n else v) for n, v in named]
    return worst_verdict(verdict for _, verdict in named) if named else None


def _verdicts(run: Run) -> list[tuple[str, Verdict]]:
    match run.kind:
        case "detect":
            return [(a.summary.target, a.verdict) for a in answers(run) if a.is_judged]
        case "plan" if limits_of(run):
            return [("", limits_verdict(run))]
        case "budget":
            return [("", budget_verdict(budget)) for budget in budgets(run)]
        case "rimm" if run.workloads == ["check"]:
            return [("", check_verdict(run))]
        case "import":
            return verdicts(run)
    return []
