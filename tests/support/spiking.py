# SPDX-License-Identifier: MIT
"""Simulates a machine whose pauses are known, with events that meet them. Times are in ns."""

import numpy as np

from smiscope_analysis import explain
from smiscope_analysis.stats.sources import Source
from smiscope_analysis.stats.spikes.join import Spikes
from smiscope_analysis.stats.timeline import NO_SOURCE, SmiTimeline
from smiscope_core.model import MS, SECOND, US, Facts, Result, Trial
from smiscope_core.model.sampling import SMIS_HEADER
from smiscope_core.store import Store
from support.sampler_output import totals


def every(period, length, seconds, phase=7 * MS):
    """Returns the starts and the lengths of periodic pauses."""
    starts = np.arange(phase, seconds * SECOND - length, period, dtype=np.int64)
    return starts, np.full(len(starts), length)


def scattered(rng, per_second, length, seconds):
    starts = np.sort(rng.integers(0, seconds * SECOND - length, round(per_second * seconds)))
    starts = starts[np.diff(starts, prepend=-2 * length) > length]
    return starts, np.full(len(starts), length)


def merged(*pauses):
    """Returns the pauses in order. One that began during another is put off until its end."""
    starts, lengths = map(np.concatenate, zip(*pauses, strict=True))
    order = starts.argsort(kind="stable")
    starts, lengths = starts[order], lengths[order]
    before = lengths.cumsum() - lengths
    return np.maximum.accumulate(starts - before) + before, lengths


def finished(due, work, pauses):
    """Returns when each piece of work ends, if it makes no progress during a pause."""
    starts, lengths = pauses
    lost = np.append(0, lengths.cumsum())
    begun = starts.searchsorted(due, "right")
    still_to_come = np.maximum(np.append(0, starts + lengths)[begun] - due, 0)
    done = due - lost[begun] + still_to_come + work
    return done + lost[(starts - lost[:-1]).searchsorted(done)]


def exact(smis, seconds, first=0):
    """Returns what a gap detector would record."""
    starts, lengths = smis
    ones = np.ones_like(starts)
    return SmiTimeline(
        first, seconds * SECOND, None, starts, starts + lengths, ones, lengths, lengths, -ones
    )


def sampled(smis, seconds, period, source: Source | None = None):
    """Returns what a sampler would record, with no window narrowed."""
    starts, lengths = smis
    opens = starts // period * period
    closes = np.maximum(opens + period, starts + lengths)
    late = closes - opens - period
    firsts = np.flatnonzero(opens >= np.append(-1, closes[:-1]))
    counts = np.diff(firsts, append=len(starts))
    likely = counts * round(source.p50_us * US) if source else 0 * counts
    return SmiTimeline(
        0,
        seconds * SECOND,
        None,
        opens[firsts],
        np.maximum.reduceat(closes, firsts),
        counts,
        np.maximum.reduceat(late, firsts),
        likely,
        np.full(len(firsts), 0 if source else NO_SOURCE),
        (source,) if source else (),
    )


def spikes_of(due, ends, threshold, **more):
    """Returns the spikes among some events, and the mask that chose them."""
    over = ends - due > threshold
    return Spikes(due[over], ends[over], threshold, int(np.median(ends - due)), **more), over


EPOCH = 1_781_000_000 * SECOND + 123_456_000
"""The simulation's time 0 is this long after 1970: 2026-06-09 10:13:20.123456 UTC."""


def gaps_text(pauses, seconds, labels="smi", **totals):
    """Returns a gaps.txt of the module. A label is given for all pauses, or for each."""
    lines = ["cpu start_ns length_ns label smis nmis timed_by"]
    labels = np.broadcast_to(labels, len(pauses[0]))
    counts = np.isin(labels, ("smi", "unseen")).astype(int)
    lines += [
        f"0 {a} {b} {c} {n} 0 watcher" for a, b, c, n in zip(*pauses, labels, counts, strict=True)
    ]
    words = {
        "state": "stopped",
        "cpus": 0,
        "started_ns": 0,
        "elapsed_ns": seconds * SECOND,
        "watched_ns": seconds * SECOND,
        "threshold_ns": 10 * US,
        "smi_count": counts.sum(),
        "dropped": 0,
        "smi_max_ns": pauses[1].max(initial=0),
        "other_max_ns": 0,
        "unix_offset_ns": EPOCH,
    } | totals
    lines.append("# " + " ".join(f"{k}={v}" for k, v in words.items() if v is not None))
    return "\n".join(lines) + "\n"


def detect_run(folder, texts, name="gaps.txt", **facts):
    """Stores a `detect` run. `texts` has the raw file of each machine, or of the only one."""
    texts = texts if isinstance(texts, dict) else {"node1": texts}
    schedule = [Trial(index=n, target=t, workload="detect") for n, t in enumerate(texts, 1)]
    store = Store.create(folder, "detect", "detect", {"limit": "150us"}, schedule)
    for stored, (target, text) in zip(store.trials(), texts.items(), strict=True):
        store.record_facts(target, Facts(**{"platform": "hardware"} | facts))
        stored.start()
        stored.raw.path(name).write_text(text)
        stored.finish(Result())
    return folder


def sampler_lines(smis, seconds, period, offset=lambda second: EPOCH):
    """Returns the sampler's output, with totals each second."""
    timeline, lines, count = sampled(smis, seconds, period), [SMIS_HEADER], 0
    columns = timeline.start_ns, timeline.end_ns, timeline.smis, timeline.min_ns, timeline.min_ns
    rows = np.column_stack(columns)
    for second, stop in enumerate(
        timeline.end_ns.searchsorted(np.arange(seconds + 1) * SECOND, "right")
    ):
        lines += [" ".join(map(str, row)) for row in rows[count:stop]]
        count = stop
        lines.append(
            totals(
                second,
                started_ns=0,
                period_ns=period,
                samples=second * SECOND // period,
                smi_count=rows[:stop, 2].sum(),
                smm_ns=np.count_nonzero(rows[:stop, 3]) * period,
                smi_max_ns=rows[:stop, 3].max(initial=0),
                unix_offset_ns=offset(second),
            )
        )
    return lines


def events_file(path, due, ends):
    """Writes events as a program would, with seconds since 1970."""
    rows = (
        f"{(EPOCH + a) // SECOND}.{(EPOCH + a) % SECOND // US:06d},{(b - a) / US:.1f}\n"
        for a, b in zip(due.tolist(), ends.tolist(), strict=True)
    )
    path.write_text("start,latency_us\n" + "".join(rows))
    return path


def explained_run(folder, offset=0):
    """Stores a run of `explain`. With an offset, nothing in it can be labelled."""
    rng, due = np.random.default_rng(0), np.arange(SECOND, 19 * SECOND, 700 * US)
    smis = merged(every(250 * MS, 300 * US, 20), scattered(rng, 0.3, 1200 * US, 20))
    stalls = merged(scattered(rng, 1, 400 * US, 20), scattered(rng, 0.1, 1800 * US, 20))
    ends = finished(due, rng.integers(4 * US, 15 * US, len(due)), merged(smis, stalls))
    run = detect_run(folder.with_name(f"{folder.name}-smis"), gaps_text(smis, 20))
    events = events_file(folder.with_suffix(".csv"), due + offset, ends + offset)
    explain(events, smis=run, over="50us", out=folder)
    return folder
