# SPDX-License-Identifier: MIT
"""A seeded campaign of generated cases against known truth, through the real commands.

Each kind of case is in one of three groups. In `BROKEN` the truth is over the limit and the
evidence shows or hides that, so none may exit 0. In `CHANCE` only sampling decides, and under 5%
may. In `HEALTHY` at least 95% must.
"""

import zlib
from collections import Counter

import numpy as np
import pytest

from smiscope_core.model import Notice, Result
from smiscope_core.model.detection import COUNTS, GAPS
from support import truths
from support.detections import gap, stream
from support.logs import cyclictest_summary
from support.runs import COMMAND, SHORT, plan_run
from support.truths import CYCLICTEST, JOB, LOOP, column, delivered, plan, timer, watched

pytestmark = pytest.mark.slow
BROKEN, CHANCE, HEALTHY = {}, {}, {}
TIMED_OUT = Result(status="failed", error="The workload timed out.")
QUIET = ("--no-report",)
SLOWEST = "compare_unchanged_program"
SLOW_CHANCE = {"detect_one_long_smi_on_the_beat", "compare_regression_in_noise"}


def cases(group, count):
    return lambda case: group.setdefault(case.__name__, (case, count)) and case


def short_smis(rng, seconds=10):
    return timer(rng, rng.choice([64_000, 100_000, 250_000]), rng.uniform(10, 100), seconds)


def long_us(rng):
    return 10 ** rng.uniform(2.4, 5.9)


def either(rng):
    return bool(rng.integers(2))


@cases(BROKEN, 150)
def detect_rare_long_smi(smiscope, rng):
    smis, long = short_smis(rng), [(rng.uniform(1e6, 9e6), long_us(rng))]
    if either(rng):  # It takes the place of one of the timer's.
        long = [(smis.pop(rng.integers(len(smis)))[0], long[0][1])]
    hidden, timed = (long, []) if rng.random() < 0.8 else ([], long)
    return smiscope.detect(watched(rng, smis + timed, spinner=either(rng), hidden=hidden))


@cases(BROKEN, 60)
def detect_cut_short(smiscope, rng):
    """The long SMI would have come in the part that was not measured."""
    seconds = int(rng.integers(1, 10))
    return smiscope.detect(watched(rng, short_smis(rng, seconds) * either(rng), seconds))


@cases(BROKEN, 60)
def detect_stuck_counter(smiscope, rng):
    length_us, injected = rng.uniform(2500, 9000), either(rng)
    gaps = [gap(start, us, "other") for start, us in timer(rng, 100_000, length_us)]
    files = {GAPS: stream(gaps, counter="msr")}
    if not injected:
        return smiscope.detect(files)
    options = ["--inject", f"generator=delay period=100ms duration={length_us:.0f}us"]
    if either(rng):
        files = {COUNTS: "elapsed_s smi_count\n0 0\n10 0\n"}
        options += ["--count-only", "--max-rate", 1]
    return smiscope.detect(files | truths.injection(101), *options)


@cases(BROKEN, 60)
def detect_load_never_ran(smiscope, rng):
    files = watched(rng, short_smis(rng))
    if either(rng):
        status = rng.choice(["1", "126", "127", "139", "unknown"])
        return smiscope.detect(files | {"during-status.txt": f"{status}\n"}, "--during", "stress")
    fired = int(rng.integers(0, 30))
    inject = "generator=stall period=100ms duration=1ms"
    return smiscope.detect(
        files | truths.injection(fired, 100 - fired, generator="stall"), "--inject", inject
    )


@cases(CHANCE, 300)
def detect_one_long_smi_on_the_beat(smiscope, rng):
    """It takes a beat's place or swallows one, and so is excused if it falls in a task's time."""
    smis, length_us = short_smis(rng), rng.uniform(200, 15_000)
    place = rng.integers(1, len(smis))
    smis[place] = smis[place][0] - either(rng) * rng.uniform(0, length_us), length_us
    return smiscope.detect(watched(rng, smis, merges=True))


@cases(CHANCE, 150)
def detect_rate_just_over(smiscope, rng):
    count = rng.poisson(10 * 5.25)
    files = {COUNTS: f"elapsed_s smi_count\n0 0\n10 {count}\n"}
    return smiscope.detect(files, "--count-only", "--max-rate", 5)


@cases(HEALTHY, 150)
def detect_healthy_machine(smiscope, rng):
    smis = [[], short_smis(rng), timer(rng, 16_000, 40)][rng.integers(3)]
    return smiscope.detect(watched(rng, smis, spinner=either(rng)))


def steady(rng, count=1000):
    return 200 * rng.lognormal(0, 0.02, count)


@cases(BROKEN, 100)
def run_rare_long_cycle(smiscope, rng):
    """One trial has it, and shows it or times out."""
    block, hides = rng.integers(1, 4), either(rng)

    def files(trial, load):
        latencies = steady(rng)
        if load and trial.block == block:
            if hides:
                return TIMED_OUT
            latencies[rng.integers(1000)] = 1000 + long_us(rng)
        return column(latencies) | delivered(load)

    limited = plan(LOOP + 'deadline = "1ms"') if either(rng) else plan(LOOP, ("latency_max", "1ms"))
    return smiscope.run(limited, files, *QUIET)


@cases(BROKEN, 80)
def run_undelivered_load(smiscope, rng):
    """The load would break the limit, had it come."""
    lacking = [{"share": rng.uniform(0, 0.8)}, {"smi_count": 1000}][either(rng)]
    metric, most = [("latency_p99", "1ms"), ("elapsed", "2.5s")][either(rng)]
    text = plan(LOOP, (metric, most), load='period = "10ms"\nduration = "3ms"')
    return smiscope.run(
        text, lambda _, load: column(steady(rng)) | delivered(load, **lacking), *QUIET
    )


@cases(BROKEN, 80)
def run_frozen_under_cyclictest(smiscope, rng):
    load = f'period = "1s"\nduration = "{rng.integers(20, 600)}ms"'
    limit = [("latency_p99", "300us"), ("deadline_miss_rate", "0.5%")][either(rng)]
    text = plan(CYCLICTEST + 'deadline = "200us"' * (limit[1] == "0.5%"), limit, load=load)
    return smiscope.run(text, lambda _, load: cyclictest(rng, load), *QUIET)


def cyclictest(rng, load, *others):
    recorded, _ = truths.wakeups(load, phase_us=rng.uniform(0, 300_000))
    threads = [recorded, *(recorded[: round(len(recorded) * share)] for share in others)]
    return {"stdout.txt": truths.cyclictest_output(*threads)} | delivered(load)


@cases(BROKEN, 60)
def run_cpu_without_samples(smiscope, rng):
    share = rng.choice([0, rng.uniform(0, 0.8)])
    text = plan(CYCLICTEST, ("latency_max", "50ms"), load="", blocks=1)
    return smiscope.run(text, lambda _, load: cyclictest(rng, load, 1, share), *QUIET)


@cases(CHANCE, 150)
def run_quantile_just_over(smiscope, rng):
    """1.5% of the cycles are late, singly or in runs of 12."""
    blocks, count = [(1, 300), (3, 100), (3, 400), (3, 3000)][rng.integers(4)]
    in_a_row = 12 if count == 3000 else 1

    def files(_, load):
        late = np.repeat(rng.random(count // in_a_row) < 0.015, in_a_row)
        return column(np.where(late, 2000, steady(rng, count))) | delivered(load)

    limit = [("latency_p99", "1ms"), ("deadline_miss_rate", "1%")][either(rng)]
    workload = LOOP + 'deadline = "1ms"' * (limit[1] == "1%")
    return smiscope.run(plan(workload, limit, load="", blocks=blocks), files, *QUIET)


@cases(CHANCE, 100)
def run_mean_just_over(smiscope, rng):
    text = plan(JOB, ("elapsed", "2s"), load="", blocks=rng.integers(1, 4))
    return smiscope.run(text, lambda *_: delivered(None, 2.02 * rng.lognormal(0, 0.05)), *QUIET)


@cases(HEALTHY, 100)
def run_healthy_program(smiscope, rng):
    if rng.random() < 0.3:
        text = plan(CYCLICTEST + 'deadline = "200us"', ("latency_p99", "150us"))
        return smiscope.run(text, lambda _, load: cyclictest(rng, load, 1), *QUIET)

    def files(_, load):
        return column(steady(rng)) | delivered(load, 2 * rng.lognormal(0, 0.02))

    text = plan(LOOP + 'deadline = "1ms"', ("latency_p99", "500us"), ("elapsed", "2.2s"))
    return smiscope.run(text, files, *QUIET)


def search(smiscope, rng, base_us=200, **lacking):
    def files(_, load):
        pause_us = load.pause_ns / 1000 if load and not lacking else 0
        return column([*steady(rng, 20), base_us + pause_us]) | delivered(load, **lacking)

    return smiscope.budget(plan(LOOP + 'deadline = "1ms"', load=""), files, "--period", "10ms")


@cases(BROKEN, 20)
def budget_without_evidence(smiscope, rng):
    faults = [{"base_us": 1001}, {"share": 0.05}, {"smi_count": 1000}]
    return search(smiscope, rng, **faults[rng.integers(3)])


@cases(HEALTHY, 10)
def budget_healthy_program(smiscope, rng):
    done = search(smiscope, rng)
    assert 700 < done.json["budgets"][0]["longest_ok_us"] <= 800
    return done


def benchmark(smiscope, rng, cells=2, noise=0.02, slower=lambda trial: 1):
    """Returns a run of so many cells, in one of the shapes that a plan can give them."""
    workloads, conditions = cells if isinstance(cells, tuple) else (1, cells)

    def files(trial):
        if (factor := slower(trial)) is None:
            return TIMED_OUT
        return {"stdout.txt": str(1000 / factor * rng.lognormal(0, noise))}

    keys = COMMAND | {"pattern": "(.+)", "unit": "op/s", "better": "higher"}
    return plan_run(
        smiscope.folder(),
        files,
        workloads=[keys | {"label": f"w{n}", "run": f"w{n}"} for n in range(workloads)],
        conditions=[SHORT | {"name": f"c{n}"} for n in range(1, conditions)],
        noise=noise,
        seed=int(rng.integers(2**31)),
    )


@cases(BROKEN, 100)
def compare_slower_or_lost_trials(smiscope, rng):
    block = rng.integers(1, 4)
    faults = [
        {"slower": lambda trial: rng.uniform(1.4, 7)},
        {"slower": lambda trial: 1 if trial.block == block else None},
        {"slower": lambda trial: None if (trial.block, trial.condition) == (block, "c1") else 1},
        {"cells": 1},
    ]
    return smiscope.compare(
        benchmark(smiscope, rng), benchmark(smiscope, rng, **faults[rng.integers(4)])
    )


@cases(BROKEN, 80)
def compare_machine_got_worse(smiscope, rng):
    period_us, length_us = rng.choice([64_000, 250_000]), rng.uniform(10, 60)
    before, after = (timer(rng, period_us, length_us) for _ in "ab")
    hidden = []
    match rng.integers(4):
        case 0:
            before = []
        case 1:
            after = timer(rng, period_us, length_us * rng.uniform(1.2, 2))
        case 2:
            after = timer(rng, period_us / rng.uniform(1.2, 2), length_us)
        case 3:
            hidden = [(rng.uniform(1e6, 9e6), long_us(rng))]
    a = smiscope.detect(watched(rng, before)).run
    return smiscope.compare(a, smiscope.detect(watched(rng, after, hidden=hidden)).run)


@cases(CHANCE, 100)
def compare_regression_in_noise(smiscope, rng):
    factor, noise = [(1.3, 0.05), (1.3, 0.1), (1.5, 0.1), (1.15, 0.05)][rng.integers(4)]
    a = benchmark(smiscope, rng, 5, noise)
    b = benchmark(smiscope, rng, 5, noise, lambda trial: factor if trial.condition == "c1" else 1)
    return smiscope.compare(a, b)


@cases(HEALTHY, 200)
def compare_unchanged_program(smiscope, rng):
    cells = [(1, 20), (4, 5), (10, 2), (20, 1)][rng.integers(4)]
    return smiscope.compare(*(benchmark(smiscope, rng, cells) for _ in "ab"), "--json")


@cases(HEALTHY, 40)
def compare_unchanged_machine(smiscope, rng):
    period_us, length_us = rng.choice([16_000, 64_000]), rng.uniform(10, 100)
    runs = (smiscope.detect(watched(rng, timer(rng, period_us, length_us))).run for _ in "ab")
    return smiscope.compare(*runs)


def summary(rng, worst_us=None):
    rows = [cyclictest_summary(n, 700 + n, most=int(rng.integers(20, 90))) for n in range(4)]
    if worst_us:
        rows[-1] = cyclictest_summary(3, 703, most=round(worst_us))
    return rows


@cases(BROKEN, 150)
def import_long_latency(smiscope, rng):
    """The last thread has it, and its row is whole, cut off, damaged or without samples."""
    *rows, last = summary(rng, long_us(rng))
    ends = [last, last[: rng.integers(14, len(last) - 2)], last.replace("Max", "Mx")]
    ends.append(cyclictest_summary(3, 703, cycles=0, most=0))
    return smiscope.import_log("".join([*rows, ends[rng.integers(4)]]), "--limit", "100us")


@cases(BROKEN, 50)
def import_missed_deadline(smiscope, rng):
    rows = [f"{n},{us:.1f}" for n, us in enumerate(steady(rng, 100))]
    rows[rng.integers(1, 99)] = f"7,{rng.choice(['', '1000.1'])}"
    option = rng.choice(["--limit", "--deadline"])
    text = "\n".join(["cycle,latency_us", *rows, ""])
    return smiscope.import_log(text, "--as", "latency", "--column", "latency_us", option, "1ms")


@cases(HEALTHY, 50)
def import_healthy_log(smiscope, rng):
    return smiscope.import_log("".join(summary(rng)), "--limit", "100us")


@cases(BROKEN, 30)
def rimm_suspect_unchecked(smiscope, rng):
    faults = [
        {"alerts": "idt,changed,_stext+0x10,idt_table,1,True,1\n"},
        {"alerts": "idt,missing,_stext+0x10,idt_table,4096,False,1\n"},
        {"files": {"during-status.txt": f"{rng.integers(1, 256)}\n"}},
        {
            "notices": [
                Notice(
                    "during-outlasted-watch", "The command outlasted the watch.", blocks_pass=True
                )
            ]
        },
    ]
    return smiscope.rimm_check("--during", "suspect", **faults[rng.integers(4)])


@cases(HEALTHY, 10)
def rimm_unchanged_kernel(smiscope, rng):
    return smiscope.rimm_check("--during", "true", files={"during-status.txt": "0\n"})


@pytest.fixture
def statuses(smiscope):
    def run(case, count):
        seed = zlib.crc32(case.__name__.encode())
        found = Counter(
            case(smiscope, np.random.default_rng([seed, n])).status for n in range(count)
        )
        print(f"{case.__name__}: {dict(sorted(found.items()))}")
        assert 2 not in found
        return found

    return run


def test_the_campaign_has_two_thousand_cases():
    assert sum(count for group in (BROKEN, CHANCE, HEALTHY) for _, count in group.values()) >= 2000


@pytest.mark.parametrize("name", BROKEN)
def test_what_is_over_the_limit_never_passes(statuses, name):
    found = statuses(*BROKEN[name])
    assert found[0] == 0
    assert found[3] + found[4] > 0  # Errors alone would show nothing about the verdict.


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=pytest.mark.full) if n in SLOW_CHANCE else n for n in CHANCE]
)
def test_chance_passes_under_one_in_twenty(statuses, name):
    found = statuses(*CHANCE[name])
    assert found[0] < 0.05 * found.total()
    assert found[1] == 0


@pytest.mark.parametrize(
    ("name", "count"),
    [
        *((name, count) for name, (_, count) in HEALTHY.items() if name != SLOWEST),
        (SLOWEST, 20),
        pytest.param(SLOWEST, HEALTHY[SLOWEST][1], marks=pytest.mark.full),
    ],
)
def test_what_is_healthy_passes(statuses, name, count):
    found = statuses(HEALTHY[name][0], count)
    assert found[0] >= 0.95 * found.total()
