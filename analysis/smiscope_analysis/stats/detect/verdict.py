# SPDX-License-Identifier: MIT
"""Whether a machine's SMIs kept to the limit. A pass needs evidence; without it there is none."""

from dataclasses import dataclass
from typing import Literal

from smiscope_analysis.stats.detect.summary import Summary
from smiscope_analysis.text import counted, fine_percent, number, span

LEAST_EVIDENCE = 0.95
"""A pass needs this share of the SMIs within the limit or, without a count, of the time watched."""


@dataclass(frozen=True)
class Verdict:
    word: Literal["pass", "fail"] | None
    reason: str


def detect_verdict(summary: Summary) -> Verdict:
    """With a limit on the rate too, both must hold; where only counting, that one decides."""
    if summary.host and summary.host.elsewhere:
        return Verdict(None, f"The guest does not seem to run on {summary.host.name}.")
    by_length = _judge_lengths(summary)
    if summary.max_rate_per_s is None:
        return by_length
    by_rate = _judge_rate(summary, summary.max_rate_per_s)
    if summary.coverage is None:
        return Verdict(by_rate.word, f"{by_rate.reason} {by_length.reason}")
    worse, better = sorted((by_length, by_rate), key=lambda v: ("fail", None, "pass").index(v.word))
    return Verdict(worse.word, f"{worse.reason} {better.reason}")


def _judge_rate(summary: Summary, most: float) -> Verdict:
    limit = f"the limit of {most:g} a second"
    if summary.rate_per_s is None or not summary.elapsed_s:
        return Verdict(None, f"Without a count, {limit} cannot be judged.")
    rate = f"SMIs came {number(summary.rate_per_s)} times a second"
    if summary.rate_per_s > most:
        return Verdict("fail", f"{rate}, over {limit}.")
    if summary.blind:
        return Verdict(None, f"A guest cannot count its host's SMIs against {limit}.")
    if 0 < most * summary.elapsed_s < 1:
        return Verdict(None, f"To judge {limit}, measure for {number(1 / most)} s or more.")
    return Verdict("pass", f"{rate}, within {limit}.")


def _judge_lengths(summary: Summary) -> Verdict:
    if summary.coverage is None:
        return Verdict(None, f"Lengths were not measured: {summary.no_lengths or 'no data'}")
    limit = f"the limit of {span(summary.limit_us)}"
    if summary.max_us is not None and summary.max_us > summary.limit_us:
        what = "SMI or run of SMIs" if summary.joined_gaps else "SMI"
        if summary.may_be_interrupts:
            return Verdict(
                None,
                f"The longest gap with an SMI took {span(summary.max_us)}, over {limit}, but "
                "interrupts may account for the excess. Watch a quieter CPU with --cpus.",
            )
        return Verdict("fail", f"The longest {what} took {span(summary.max_us)}, over {limit}.")
    if summary.smi_count is None or summary.blind:
        return _judge_gaps(summary, summary.coverage, limit)
    if summary.partial_count and summary.coverage < LEAST_EVIDENCE:
        return Verdict(None, f"Only {fine_percent(summary.coverage)} of the time was counted.")
    return _judge_count(summary, summary.smi_count, limit)


def _judge_gaps(summary: Summary, coverage: float, limit: str) -> Verdict:
    """Where any gap may be an SMI that was not counted: without a counter, or in a guest."""
    if summary.other_max_us is not None and summary.other_max_us > summary.limit_us:
        pause = f"The longest pause took {span(summary.other_max_us)}, over {limit}"
        if summary.blind:
            return Verdict(None, f"{pause}, but a guest cannot tell its host's SMIs from the rest.")
        if summary.method == "spinner":
            return Verdict(None, f"{pause}, but without a counter it may have been an interrupt.")
        return Verdict("fail", f"{pause}, and without a counter an SMI cannot be ruled out.")
    if coverage < LEAST_EVIDENCE:
        return Verdict(None, f"Only {fine_percent(coverage)} of the time was watched.")
    if summary.smi_count:
        return _judge_count(summary, summary.smi_count, limit)
    return Verdict("pass", f"No pause of any kind was over {limit} in the time watched.")


def _judge_count(summary: Summary, smi_count: int, limit: str) -> Verdict:
    if not summary.elapsed_s:
        return Verdict(None, "The measurement ended before it began.")
    rest = " The gaps over the limit have other causes." if summary.other_over_limit else ""
    if not smi_count:
        when = " in the time watched" * summary.partial_count
        return Verdict("pass", f"The machine took no SMI{when}.{rest}")
    if not summary.unbounded:
        return Verdict("pass", f"No SMI was over {limit}.{rest}")
    worst = max(summary.causes or (), key=lambda cause: cause.max_us, default=None)
    if worst and worst.max_us > summary.limit_us:
        took = f"A call that held an SMI took {span(worst.max_us)} ({worst.what}), over {limit}"
        return Verdict(None, f"{took}, but the SMI itself went untimed.")
    doubt = f"{summary.unbounded:,} of {counted(smi_count, 'SMI')} went untimed"
    if summary.unbounded > (1 - LEAST_EVIDENCE) * smi_count:
        return Verdict(None, f"{doubt} and may have been over {limit}.")
    return Verdict("pass", f"No SMI that was timed was over {limit}; {doubt}.{rest}")
