# SPDX-License-Identifier: MIT
"""This module decides what the top of a page shows: the answer, and which warnings bear on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from smiscope_analysis.report.elements import Headline
from smiscope_core.model import Notice, Verdict, severity

OUTCOME_WORDS = {"pass": "PASS", "fail": "FAIL", "unsure": "NO VERDICT", "error": "ERROR"}
_BACKGROUND = frozenset(
    {
        "closed-form-model",
        "emulated-machine",
        "gaps-dropped",
        "interrupts-in-gap",
        "kprobes-left",
        "lines-joined",
        "mean-of-repeats",
        "pauses-not-listed",
        "power-unavailable",
        "spike-breakdown",
        "text-above-plan",
        "timed-in-user-space",
        "traced-by-ftrace",
        "traces-unused",
        "trial-counts-differ",
    }
)
"""These warnings explain the method, and cannot change a conclusion. Any other code can."""
_OF_MISSING_EVIDENCE = frozenset(
    {
        "ended-early",
        "limit-unsure",
        "low-coverage",
        "metrics-not-judged",
        "single-block",
        "trials-failed",
        "untimed-smis",
    }
)
"""More evidence cannot undo a limit that was broken, so these cannot change a failure."""


@dataclass(frozen=True)
class Banner:
    """This is the answer as the page shows it. Each `look` but `answer` is an exit status."""

    look: Literal["pass", "fail", "unsure", "error", "answer"]
    large: str
    sentences: tuple[str, ...]


def banner(headline: Headline) -> Banner:
    """Ranks an error as the exit status does: below a failure, and above everything else."""
    answer, detail, error = headline.answer, headline.detail, headline.error or ""
    if isinstance(answer, str):
        found = Banner("answer", answer, (detail,))
    else:
        found = Banner(answer.outcome, OUTCOME_WORDS[answer.outcome], (answer.message, detail))
    if error and found.look != "fail":
        kept = {"unsure": found.sentences, "answer": (found.large,)}.get(found.look, ())
        found = Banner("error", OUTCOME_WORDS["error"], kept)
    sentences = [text for text in found.sentences if text]
    if error and not any(error in text for text in sentences):
        sentences.insert(len(sentences) if found.look == "fail" else 0, error)
    return Banner(found.look, found.large, tuple(sentences))


def verdict_on_all(named: Sequence[tuple[str, Verdict]], total: int, noun: str) -> Verdict:
    """Returns the worst verdict, with how many of the `total` machines or logs share it."""
    name, worst = max(named, key=lambda pair: severity(pair[1].outcome))
    if total == 1:
        return worst
    alike = sum(verdict.outcome == worst.outcome for _, verdict in named)
    verb = {"pass": "passed", "fail": "failed", "unsure": "got no verdict"}[worst.outcome]
    why = "" if worst.outcome == "pass" else f" {name}: {worst.reason}"
    return replace(worst, reason=f"{alike:,} of {total:,} {noun} {verb}.{why}")


def split_notices(
    notices: Sequence[Notice], headline: Headline
) -> tuple[list[Notice], list[Notice]]:
    """Returns the warnings that could change the conclusion, and the other notes.

    A warning that the banner already gives whole is in neither.
    """
    shown = banner(headline)
    said = " ".join(shown.sentences)
    background = _BACKGROUND | headline.beside_the_point
    settled = _OF_MISSING_EVIDENCE if shown.look == "fail" else ()

    def is_note(notice: Notice) -> bool:
        explains = notice.code in background and not notice.blocks_pass
        is_said = notice.text in said or (notice.remedy != "" and notice.remedy in said)
        return explains or is_said or notice.code in settled

    new = [n for n in notices if not (n.text in said and n.remedy in said)]
    return [notice for notice in new if not is_note(notice)], list(filter(is_note, new))
