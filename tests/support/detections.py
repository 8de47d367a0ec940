# SPDX-License-Identifier: MIT
"""Synthetic output of the gap detector, and real measurements of a booted machine."""

import threading
from pathlib import Path

from smiscope.cli.injection import parse_settings, read_trace
from smiscope.detect import Request, Supervisor, create_run, measure
from smiscope.session import Permits
from smiscope_analysis import load
from smiscope_analysis.readers.detect.trial import gap_log_of
from smiscope_analysis.report.sections.detect import answers
from smiscope_core.model import SECOND, US, Facts, Replay, parse_time
from smiscope_core.model.detection import GAPS, METHOD
from support.runs import simple_run

HARDWARE = Facts(platform="hardware", cpus=4)
HEADER = "cpu start_ns length_ns label smis nmis timed_by\n"


def gap(start_us, length_us, label="smi", *, cpu=1, smis=None):
    smis = int(label in ("smi", "smi+nmi", "unseen")) if smis is None else smis
    return (cpu, round(start_us * US), round(length_us * US), label, smis, int("nmi" in label))


def train(count, period_us, length_us, **keys):
    return [gap((beat + 0.5) * period_us, length_us, **keys) for beat in range(count)]


def stream(gaps, seconds=10, coverage=0.998, **totals):
    """What /proc/smidriver/gaps gives for `gaps`. Keywords override its totals."""
    timed = [g for g in gaps if g[3] != "unseen"]
    per_cpu = [sum(g[4] for g in gaps if g[0] == cpu) for cpu in {g[0] for g in gaps}]
    usual = {
        "state": "stopped",
        "cpus": "1",
        "threshold_ns": 10 * US,
        "started_ns": 0,
        "elapsed_ns": seconds * SECOND,
        "watched_ns": round(seconds * SECOND * coverage),
        "gaps": len(timed),
        "dropped": 0,
        "smi_max_ns": max((g[2] for g in timed if g[4]), default=0),
        "other_max_ns": max((g[2] for g in timed if not g[4]), default=0),
        "smi_count": max(per_cpu, default=0),
    }
    lines = "".join(" ".join(map(str, g)) + " watcher\n" for g in gaps)
    words = " ".join(f"{key}={value}" for key, value in (usual | totals).items())
    return f"{HEADER}{lines}# {words}\n"


def detect_run(folder, files, facts=HARDWARE):
    """A run of one machine. `files` is a stream of gaps, or raw files by name."""
    files = {GAPS: files, METHOD: "counter: msr\n"} if isinstance(files, str) else files
    options = {"limit": "150us"}
    return simple_run(folder, "detect", [("detect", files)], options=options, facts=facts)


def detect_on(
    machine, folder, duration, inject=None, progress=None, say=print, causes=False, **asked
):
    """Measures a booted machine. Returns what `--json` would print, and the gaps."""
    load_ = parse_settings(inject) if isinstance(inject, str) else inject
    if isinstance(load_, Replay) and not load_.pauses:
        load_ = load_.with_pauses(read_trace(Path(load_.trace), load_.trace))
    request = Request(duration_ns=parse_time(duration), inject=load_, no_causes=not causes, **asked)
    injectors = {machine.name: machine.host.name} if machine.host else {}
    store = create_run(folder / "run", request, [machine.name], injectors)
    stop = threading.Event()

    def report(_, so_far):
        if progress:
            progress(so_far, stop)

    supervisor = Supervisor(Permits(lambda *_: None), say=say, progress=report, stop=stop)
    measure(machine, store, store.trials()[0], request, supervisor)
    run = load(store.folder)
    watch = gap_log_of(run, run.finished[0])
    return answers(run)[0].fields(), watch and watch.gaps
