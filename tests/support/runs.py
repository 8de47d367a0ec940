# SPDX-License-Identifier: MIT
"""Small synthetic runs, written through the store as the runner writes real ones."""

import itertools
import json
import random
import shutil
import uuid

from smiscope_core.model import BASELINE, SECOND, Facts, Result, Trial, parse_time
from smiscope_core.raw_files import STDOUT, WINDOW_BEGIN, WINDOW_END, RawFiles
from smiscope_core.store import Store

SHORT = {"name": "short", "generator": "delay", "period": "2ms", "duration": "110us"}
LONG = {"name": "long", "generator": "delay", "period": "1s", "duration": "100ms"}
COMMAND = {"name": "command", "run": "true"}
EMULATED = Facts(platform="emulated", clock="exact", kernel="6.12.0", hz=250, cpus=1)
START_NS = 100 * SECOND
"""Where every window begins, in nanoseconds and in ticks of the 1 GHz TSC."""


def window(elapsed_ns, fired=0, smm_ns=0, *, generator="delay", counted=True, **at_end):
    """The two status files around a timed window. `at_end` overrides keys of the second."""
    running = {"state": "running" if fired else "stopped", "generator": generator}
    begin = running | {"now_ns": START_NS, "tsc": START_NS, "tsc_khz": 1_000_000}
    begin |= {"fired": 0, "missed": 0, "dropped": 0, "smm_ns": 0}
    begin["smi_count"] = 1000 if counted else "unknown"
    end = begin | {"now_ns": START_NS + elapsed_ns, "tsc": START_NS + elapsed_ns}
    end |= {"fired": fired, "smm_ns": smm_ns}
    if counted and generator != "stall":
        end["smi_count"] += fired
    return {
        name: "".join(f"{key}: {value}\n" for key, value in status.items())
        for name, status in ((WINDOW_BEGIN, begin), (WINDOW_END, end | at_end))
    }


def sham_of(table):
    """The table that a run stores for a condition's sham twin."""
    twin = {"name": f"{table['name']} (sham)", "generator": "sham", "sham_of": table["name"]}
    return table | twin | {"imitates": table["generator"]}


def sham_window(elapsed_ns, firings):
    files = window(elapsed_ns, generator="sham")
    return {
        name: text.replace("stopped", "running") + f"sham_fired: {count}\n"
        for (name, text), count in zip(files.items(), (0, firings), strict=True)
    }


def ideal_window(condition, work_s=1.8, cost=1.0):
    """The window of fixed work that loses `cost` times the time in SMM of a condition's table."""
    if not condition:
        return window(round(work_s * SECOND))
    period_ns, burst = parse_time(condition["period"]), condition.get("burst", 1)
    if condition["generator"] == "sham":
        return sham_window(round(work_s * SECOND), round(work_s * SECOND / period_ns) * burst)
    share = parse_time(condition.get("duration", "4us")) * burst / period_ns
    elapsed_ns = round(work_s * SECOND / (1 - cost * share))
    fired = max(1, round(elapsed_ns / period_ns)) * burst
    return window(elapsed_ns, fired, round(elapsed_ns * share), generator=condition["generator"])


def write_trial(stored, files, result=None):
    """Stores raw files (text or bytes, by name) and ends the trial. `FOLDER/NAME` is another's."""
    stored.start()
    for name, content in files.items():
        peer, _, leaf = name.rpartition("/")
        raw = RawFiles(stored.folder / (peer or "raw"))
        raw.folder.mkdir(exist_ok=True)
        raw.path(leaf).write_bytes(content if isinstance(content, bytes) else content.encode())
    stored.finish(result or Result())


def plan_run(
    folder,
    files=lambda trial: {},
    *,
    workloads=(COMMAND,),
    conditions=(SHORT, LONG),
    blocks=3,
    targets=("vm",),
    probes=(),
    limits=(),
    peers=(),
    injectors=None,
    facts=EMULATED,
    noise=0.001,
    cost=1.0,
    seed=1,
):
    """Writes a run of kind `plan` and returns its folder.

    Each trial gets an ideal window with some noise, and then `files(trial)`, which is a dict of
    raw files, a Result for a failed trial, or None for a trial that never ran.
    `facts` is one Facts for all machines, or a dict of them.
    """
    tables = {BASELINE: {}} | {table["name"]: table for table in conditions}
    labels = [table.get("label") or table["name"] for table in workloads]
    places = itertools.product(targets, range(1, blocks + 1), labels, tables)
    places = [p for p in places if p[2] in tables[p[3]].get("workloads", labels)]
    schedule = [
        Trial(index=index, target=target, block=block, workload=label, condition=condition)
        for index, (target, block, label, condition) in enumerate(places, 1)
    ]
    plan = {"blocks": blocks, "probes": list(probes), "seed": seed}
    plan |= {"workloads": list(workloads), "conditions": list(conditions)}
    plan |= {"limits": list(limits)} if limits else {}
    store = Store.create(
        folder, "plan", "test", plan, schedule, seed=seed, peers=peers, injectors=injectors
    )
    for machine in (*targets, *peers):
        store.record_facts(machine, facts[machine] if isinstance(facts, dict) else facts)
    generator = random.Random(seed)
    for stored in store.trials():
        work_s = 1.8 * generator.lognormvariate(0, noise)
        usual = {STDOUT: ""} | ideal_window(tables[stored.trial.condition], work_s, cost)
        own = files(stored.trial)
        if isinstance(own, Result):
            write_trial(stored, usual, own)
        elif own is not None:
            write_trial(stored, usual | own)
    return folder


def simple_run(folder, kind, trials, *, target="local", options=None, facts=EMULATED):
    """Writes a run of kind `detect`, `scan` or `import` from (workload, raw files) pairs."""
    schedule = [
        Trial(index=index, target=target, workload=workload)
        for index, (workload, _) in enumerate(trials, 1)
    ]
    store = Store.create(folder, kind, kind, options or {}, schedule)
    store.record_facts(target, facts)
    for stored, (_, files) in zip(store.trials(), trials, strict=True):
        write_trial(stored, files)
    return folder


def twin(run, folder):
    """Copies a run under another id, as if the same figures had been measured again."""
    shutil.copytree(run, folder)
    manifest = folder / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"id": uuid.uuid4().hex}))
    return folder
