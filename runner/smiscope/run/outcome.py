# SPDX-License-Identifier: MIT
"""Decides from a trial's raw files whether it counts."""

import re
from collections.abc import Iterator

from smiscope_core.model import MS, Notice, Result, SmiscopeError, last_lines, parse_status
from smiscope_core.raw_files import EVENTS_FILE, STDERR, STDOUT, RawFiles
from smiscope_workloads.base import Output, Workload

_STAGES = {
    "probes": "Starting the probes",
    "before": "Preparing the workload",
    "meeting": "Reading the clock",
    "arming": "Starting the SMIs",
    "workload": "The workload",
}
# Both from hrtimer_interrupt() in Linux's kernel/time/hrtimer.c.
_TIMER_HANG = re.compile(r"hrtimer: interrupt took ([0-9]{1,20}) ns")
_MAX_BACKOFF_NS = 100 * MS


def trial_result(
    workload: Workload, machines: dict[str, RawFiles], timeout_s: float, notices: list[Notice]
) -> Result:
    """`machines` holds each machine's files, the target's first."""
    notices = notices + [n for name, raw in machines.items() for n in _side_effects(name, raw)]
    # A script that waited in vain to synchronise only shows that the other one failed.
    in_order = sorted(enumerate(machines.items()), key=lambda item: _left_waiting(item[1][1]))
    try:
        for number, (name, raw) in in_order:
            output = _finished_output(raw, f" on {name}" if number else "", timeout_s)
            if not number:
                _check_parses(workload, output)
    except SmiscopeError as error:
        return Result(status="failed", error=str(error), notices=tuple(notices))
    return Result(notices=tuple(notices))


def _left_waiting(raw: RawFiles) -> bool:
    outcome = parse_status(raw.text("outcome.txt"))
    return outcome.get("stage") == "meeting" and outcome.get("status") != "0"


def _output_tail(*texts: str) -> str:
    tail = "\n".join(filter(None, (last_lines(text, 8) for text in texts)))
    return f" Its output ends:\n{tail}" if tail else " It printed nothing."


def _check_parses(workload: Workload, output: Output) -> None:
    try:
        workload.parse(output)
    except SmiscopeError as error:
        raise SmiscopeError(f"{error}{_output_tail(output.stdout, output.stderr)}") from None


def _finished_output(raw: RawFiles, where: str, timeout_s: float) -> Output:
    outcome = parse_status(raw.text("outcome.txt"))
    stdout, stderr = raw.text(STDOUT), raw.text(STDERR)
    tail = _output_tail(stdout, stderr, raw.text("script-errors.txt"))
    stage = _STAGES.get(outcome.get("stage", ""), "The trial's script") + where
    if outcome.get("oversized"):
        raise SmiscopeError(
            f"{stage} left {outcome['oversized']}, which is over 2 GB. Write large files to $WORK."
        )
    if outcome.get("disk_full"):
        raise SmiscopeError(
            f"The disk{where} filled up during the trial, so its files may be cut short. "
            f"Make room under /var/lib.{tail}"
        )
    if outcome.get("ended_by") == "timeout":
        raise SmiscopeError(
            f"{stage} timed out after {timeout_s:g} s; its `timeout` key allows more.{tail}"
        )
    if outcome.get("ended_by") == "signal":
        raise SmiscopeError(
            f"{stage} was ended by a signal: from outside, or because the trial's untimed steps "
            f"took over an hour.{tail}"
        )
    if outcome.get("status") != "0":
        raise SmiscopeError(f"{stage} failed with status {outcome.get('status', 'unknown')}.{tail}")
    window = raw.window()
    if window is None:
        raise SmiscopeError(f"{stage} left no timed window.{tail}")
    if raw.has(EVENTS_FILE) and window.end.get("stopped_by") == "no_bins":
        raise SmiscopeError(
            f"The Bins{where} ran out: the workload took over twice as long as expected, or "
            "needs over 200,000 of them. Shorten it, or lengthen the period."
        )
    if raw.has(EVENTS_FILE) and window.end.get("state") != "running":
        raise SmiscopeError(
            f"The driver{where} stopped before the workload ended "
            f"({window.end.get('stopped_by')}). Lighten the load or lengthen its timeout."
        )
    return Output(stdout, stderr, window.elapsed_ns / 1e9, raw.text)


def _side_effects(machine: str, raw: RawFiles) -> Iterator[Notice]:
    outcome = parse_status(raw.text("outcome.txt"))
    before, after = outcome.get("clocksource_before"), outcome.get("clocksource_after")
    if (status := outcome.get("after_status", "0")) != "0":
        yield Notice(
            "after-step-failed",
            f"The step `after` failed on {machine} with status {status}, so the next trial "
            f"may start from another state.{_output_tail(raw.text('after-errors.txt'))}",
            "Mend it, or end it with `|| true` if that does no harm.",
        )
    if names := outcome.get("not_plain", "").removesuffix(","):
        yield Notice(
            "files-left-out",
            f"Only plain files are kept, so these of {machine} were left out: {names}.",
            "Put links, FIFOs and sockets in $WORK.",
        )
    if before and after and before != after:
        yield Notice(
            "clocksource-changed",
            f"The clocksource of {machine} changed from {before} to {after}.",
            "Later trials pay more for each clock read. Reboot, and add tsc=nowatchdog.",
        )
    window = raw.window()
    if window and (window.begin.get("tsc_stable"), window.end.get("tsc_stable")) == ("yes", "no"):
        text = f"The kernel of {machine} stopped trusting the TSC."
        yield Notice("tsc-unstable", text, "Reboot it.")
    yield from _kernel_warnings(machine, raw.text("kernel-log.txt"), raw.timer_hangs())


def _kernel_warnings(machine: str, log: str, hangs: int | None) -> Iterator[Notice]:
    messages = [line.partition("] ")[2] or line for line in log.splitlines()]
    if others := [line for line in messages if not _TIMER_HANG.match(line)]:
        yield Notice(
            "kernel-warning",
            f'The kernel of {machine} warned: "{others[0][:200]}".',
            "See the trial's kernel-log.txt.",
        )
    if hang := _TIMER_HANG.search(log):
        hang_ns = int(hang[1])
        yield Notice(
            "hrtimer-hang",
            f"A timer interrupt of {machine} took {hang_ns / MS:,.3f} ms, so Linux put that CPU's "
            f"timers off for another {min(hang_ns, _MAX_BACKOFF_NS) / MS:,.3f} ms. SMIs in "
            "quick succession can cause that.",
            "Linux says so once a boot; nr_hangs in /proc/timer_list counts every time.",
        )
    elif hangs:
        yield Notice(
            "hrtimer-hang",
            f"A timer interrupt of {machine} took so long that Linux put that CPU's timers off "
            "for as long again. SMIs in quick succession can cause that.",
            "The trial's outcome.txt has the count.",
        )
