# SPDX-License-Identifier: MIT
"""Every command's verdict follows this one rule: a pass must be proved."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from smiscope_core.model.metrics import Notice

Outcome = Literal["pass", "unsure", "fail"]
_BEST_FIRST: tuple[Outcome, ...] = ("pass", "unsure", "fail")


@dataclass(frozen=True)
class Verdict:
    """A Verdict says whether a limit was kept. `unsure` means that the evidence was not enough."""

    outcome: Outcome
    reason: str
    remedy: str = ""
    """For `unsure`, this says what would be enough."""

    @property
    def message(self) -> str:
        return f"{self.reason} {self.remedy}".strip()

    @property
    def headline(self) -> str:
        """Returns the message after the outcome in capitals, which for `unsure` is NONE."""
        return f"{'NONE' if self.outcome == 'unsure' else self.outcome.upper()}. {self.message}"


def judge(
    *, breach: str | None = None, blockers: Iterable[Notice] = (), proof: str | None = None
) -> Verdict:
    """Fails on one measurement past the limit, and passes only with a proof and no blocker."""
    if breach:
        return Verdict("fail", breach)
    if blocker := next(iter(blockers), None):
        return Verdict("unsure", blocker.text, blocker.remedy)
    if proof:
        return Verdict("pass", proof)
    return Verdict("unsure", "Nothing was measured that could be judged.", "Measure again.")


def severity(outcome: Outcome) -> int:
    """Returns a number by which outcomes sort from the best to the worst."""
    return _BEST_FIRST.index(outcome)


def worst_outcome(outcomes: Iterable[Outcome]) -> Outcome:
    """Returns `pass` only if there is at least one outcome and all of them are passes."""
    return max(outcomes, key=severity, default="unsure")


def worst_verdict(verdicts: Iterable[Verdict]) -> Verdict:
    """Returns the first of the verdicts that have the worst outcome."""
    return max(verdicts, key=lambda verdict: severity(verdict.outcome), default=judge())
