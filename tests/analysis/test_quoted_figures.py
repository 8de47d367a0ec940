# SPDX-License-Identifier: MIT
"""The figures that the manual quotes from the reference runs, worked out again from those runs."""

import re
from functools import cache
from pathlib import Path

import pandas as pd
import pytest

import smiscope_analysis as sa
from smiscope.cli.detect_summary import show
from smiscope.predict.simgrid import SimGrid
from smiscope_analysis.models.rimm.watch import CoverageModel
from smiscope_analysis.readers.inspection import costs_of
from smiscope_analysis.stats import inspection
from smiscope_analysis.stats.predict.scaling import forecast
from smiscope_core.model import MS, SECOND, PauseTrace
from smiscope_core.model.cluster_job import ClusterJob

ROOT = Path(__file__).parents[2]
KERNELS = ("vm", "vm:kernel=rt", "vm:cmdline=nohz=off")
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("reference-runs")]


@cache
def run(name):
    return sa.load(sa.reference(name))


@cache
def table(name, topic, called):
    return sa.tables(run(name), topic)[called]


def pick(frame, **wanted):
    """The first row with those values."""
    return frame[(frame[list(wanted)] == pd.Series(wanted)).all(axis="columns")].iloc[0]


def effect(name, condition, **wanted):
    return pick(sa.effects(run(name)), condition=condition, **wanted)


def lost(row):
    return f"{1 - row.ratio:.1%}"


def kept(condition, words=""):
    row = effect("network", condition)
    return f"{row.ratio:.0%} ({words}{100 * row.ci_low:.0f} to {row.ci_high:.0%})"


def ticks(workload, condition, target="vm"):
    frame = table("ticks", "ticks", "ticks")
    return pick(frame, target=target, workload=workload, condition=condition)


def page(name):
    return " ".join((ROOT / name).read_text().split())


def cells(*values):
    return " ".join(["|", *" | ".join(values).split(), "|"])


def published_timers():
    short, long = ticks("openssl", "short"), ticks("openssl", "long")
    yield (
        f"{short.late} late ticks of {short.ticks:,}, and {short.early} early ones; "
        f"the longest interval is {short.gap_max_us / 1000:.2f} ms"
    )
    burst = table("ticks", "ticks", "ticks-catchups").iloc[1:6]
    yield (
        f"Intervals of {burst.delta_ms.median():.2f} ms with {burst.jiffies_added.min()} or "
        f"{burst.jiffies_added.max()} jiffies; after 104 ms, {long.catchup_max} jiffies"
    )
    sleeps = table("ticks", "ticks", "ticks-sleeps")
    most = sleeps.query("target == 'vm'").nlargest(1, "smis_in_gap").iloc[0]
    yield f"Up to {most.smis_in_gap} SMIs, in {most.gap_ms:.0f} ms"
    billed, by_ticks = (
        effect("accounting", "long", metric=f"cpu_time_{name}") for name in ("billed", "by_ticks")
    )
    assert f"{billed.value:.2f}" == f"{billed.baseline:.2f}"
    yield f"bills {billed.value:.2f} s, as without SMIs; its ticks add up to {by_ticks.value:.2f} s"
    drift = table("drift", "drift", "drift")
    tsc, jiffies = drift[drift.target == "vm"], drift.iloc[-1]
    assert tsc.drift_ms.abs().max() < 1
    yield (
        f"under 1 ms over {tsc.paused_s.sum():.2f} s of SMIs. With `jiffies`, "
        f"{-jiffies.drift_ms / 1000:.2f} s over {jiffies.paused_s:.2f} s"
    )
    most = effect("realtime", "long", metric="latency_max")
    tail = effect("realtime", "short", metric="latency_p999")
    yield (
        f"maximum from {most.baseline:.0f} us to {most.value / 1000:.1f} ms; 150 us SMIs raise "
        f"its 99.9th percentile from {tail.baseline:.0f} to {tail.value:.0f} us"
    )


def published_throughput():
    for name, long_name in (("quick", "long"), ("disk", "long 100ms")):
        long, short = effect(name, long_name), effect(name, "short")
        yield (
            f"Long: {lost(long)} lost for {long.smm_fraction:.1%} in SMM. "
            f"Short: {lost(short)} for {short.smm_fraction:.1%}"
        )
    build, pipe = effect("compile", "long"), effect("lmbench", "long")
    yield f"{build.ratio - 1:.1%}, with {build.smm_fraction:.1%} of the time in SMM"
    yield f"{lost(pipe)}, with {pipe.smm_fraction:.1%} of the time in SMM"
    kinds = ("integer", "memory", "float")
    losses = (lost(effect("compute", "long", workload=f"compute-{kind}")) for kind in kinds)
    yield "stress-ng loses {}, {} and {}".format(*losses)


def published_network():
    yield f"{kept('sender-5', '95% interval ')} and {kept('receiver-5')}"
    yield f"{kept('sender-1')} and {kept('receiver-1')}; short, {kept('sender-short')}"
    resent = sa.trials(run("network")).query("metric == 'retransmissions'")
    assert not resent[resent.condition.str.startswith("sender")].value.any()
    yield f"Up to {resent.value.max():.0f} in a trial of 4 s, and none with SMIs on the sender"
    rates = sa.effects(run("mpi")).query("metric == 'rate' and condition != 'baseline'")
    yield (
        "{} on one node; on both, {} in step and {} at independent phases".format(
            *(
                f"{100 * own.ratio.min():.0f} to {own.ratio.max():.0%}"
                for _, own in rates.groupby("condition", sort=False)
            )
        )
    )
    streams = sa.effects(run("network")).query("metric == 'throughput' and condition != 'baseline'")
    reach = [100 * (rows.ci_high - rows.ratio).max() for rows in (streams, rates)]
    yield "within {:.1f} points of its figure for `network`, and {:.1f} for `mpi`".format(*reach)
    model = table("mpi", "cluster", "cluster-model").set_index("nodes")["step of 10 ms"]
    yield f"{model[2]:.0f}%, {model[4]:.0f}% and {model[8]:.0f}%"


@cache
def predicted():
    pauses = [(n * SECOND, 105 * MS) for n in range(20)]
    simulate = SimGrid.fetched(print).run
    found = forecast(
        [PauseTrace.of("", pauses)], ClusterJob(), [2, 4, 8], "independent", 1, simulate, print
    )
    return "{:.0%}, {:.0%} and {:.0%}".format(*(row["speed"] for row in found.rows()))


def published_prediction():
    yield predicted()


def published_interactive():
    slow = {
        ms: effect("frames", f"smi {ms}ms", metric="time_below_30fps").value
        for ms in (20, 50, 100, 495)
    }
    yield f"| {slow[50]:.1f}%, {slow[100]:.1f}% and {slow[495]:.1f}% | `frames`"
    yield f"| {slow[20]:g}% | `frames`"
    audio = sa.effects(run("audio"))
    first = audio.query("metric == 'elapsed' and ci_low > 1").iloc[0].condition
    yield f"starts to lose time at {first.removeprefix('smi ').replace('ms', ' ms')}"
    assert not audio.query("metric in ('underruns', 'stopped')").value.any()
    yield f"it takes {effect('audio', 'smi 100ms').difference:.2f} s longer, with no underrun"
    warned = sa.trials(run("audio")).query("metric == 'kernel_warnings' and value > 0")
    assert list(warned.condition) == ["one-second"]
    [notice] = sa.notices(run("audio"))
    assert "clocksource: Long readout interval" in notice.text
    yield "No warning up to 495 ms. At 1 s, one from the clocksource watchdog in a trial of three"


def published_generators():
    dose = table("validate", "validation", "dose")
    delays = dose[dose.condition.str.startswith("delay")]
    yield f"Within {(delays.driver_us - delays.requested_us).max():.0f} us of the request"
    yield f"| {pick(dose, condition='chipset-110us').fired_per_s:.0f} a second, at the timer's"
    yield f"| {pick(dose, condition='blackbox').driver_us:.0f} us | `validate`"
    assert any("Long readout interval" in notice.text for notice in sa.notices(run("validate")))
    yield "a warning from the clocksource watchdog"


def published_guests():
    bare, dom0, xen, kvm = run("guests").targets

    def of(target, metric, condition="long", workload="openssl"):
        return effect("guests", condition, target=target, workload=workload, metric=metric)

    bursts = sa.tick_intervals(run("guests")).query("condition == 'eight'")
    longest_ms = bursts.groupby(["verdict", "target"], observed=True).interval_us.max() / 1000
    yield (
        "Up to {:.0f} ms under Xen and {:.0f} ms under KVM, against {:.0f} ms on the bare machine "
        "and {:.0f} ms in dom0"
    ).format(*(longest_ms["late_smi", t] for t in (xen, kvm, bare, dom0)))
    times = (of(t, f"cpu_time_{name}").value for t in (xen, kvm) for name in ("billed", "ran"))
    yield "billed {:.2f} s and ran {:.2f} s under Xen; {:.2f} s and {:.2f} s under KVM".format(
        *times
    )
    builds = (of(t, "elapsed", workload="compile").ratio - 1 for t in (xen, kvm))
    yield "{:.1%} under Xen and {:.1%} under KVM".format(*builds)
    rows = table("guests", "guests", "guests")
    rows = rows.query("condition == 'long' and workload != 'compile' and target != @bare")
    ranges = [*(rows.lost[rows.target == t] for t in (dom0, xen, kvm)), rows.paused]
    yield "lose {} in dom0, {} under Xen and {} under KVM, for {} in SMM".format(
        *(f"{own.min():.1f} to {own.max():.1f}%" for own in ranges)
    )


def steps(name):
    return table(name, "inspection", "steps").query("tasks == 1").set_index("bytes")


def published_inspector():
    plain, modern = steps("rimm-bench"), steps("rimm-bench-max")
    yield f"{plain.hash_us[4096]:.0f} us, and {modern.hash_us[4096]:.0f} us with SHA"
    yield (
        f"{plain.smi_us[64]:.0f} us, and {modern.smi_us[64]:.0f} us with SHA and AES instructions, "
        f"where 4 KiB takes {modern.smi_us[4096]:.0f} us"
    )
    (fixed,) = set((plain.smi_us - plain.hash_us - plain.walk_us).round())
    yield f"{fixed:.0f} us at every size; hashing is {plain.hashing_share[65536]:.0%} at 64 KiB"
    light = [effect("rimm", f"light every {ms}ms", workload="openssl") for ms in (500, 250, 125)]
    shares = [*(1 - row.ratio for row in light), *(row.smm_fraction for row in light)]
    yield "loses {:.2%}, {:.2%} and {:.2%}, for {:.2%}, {:.2%} and {:.2%} in SMM".format(*shares)
    loads = table("rimm", "integrity", "integrity").set_index("condition")
    bins, one = loads.loc["bins"], loads.loc["one-smi"]
    yield f"with Bins of {loads.bytes_per_bin.iloc[0]:.0f} bytes"
    assert round(bins.kib_per_s) == round(one.kib_per_s)
    yield (
        f"At {bins.kib_per_s:.0f} KiB a second, Bins of 1.5 ms keep {bins.speed:.1%} of the speed, "
        f"with a longest latency of {bins.latency_max_us / 1000:.1f} ms; one SMI a second keeps "
        f"{one.speed:.1%}, with {one.latency_max_us / 1000:.1f} ms"
    )


def rimm():
    names = ("rimm-bench", "rimm-bench-max")
    found = [inspection.figures(run(name)) for name in names]
    yield cells(*(f"{one['hash_cost_us']:.3g} us" for one in found))
    yield cells(*(f"{one['per_bin_us'] + one['per_task_us']:.0f} us" for one in found))
    for budget_ns in (1_500_000, 150_000):
        fits = (CoverageModel(1 << 40, budget_ns, 1, costs_of(run(name))) for name in names)
        yield cells(*(f"{w.task_bytes:,} bytes, in {w.hashing_share:.0%} of it" for w in fits))


def readme():
    long = effect("quick", "long")
    yield f"Loses {lost(long)} of its speed, for {long.smm_fraction:.1%} of the time in SMM"


def jitter():
    for workload in ("openssl", "idle"):
        for condition in ("baseline", "short", "burst", "long"):
            rows = [ticks(workload, condition, target) for target in KERNELS]
            assert all(row.late == row.late_smi for row in rows)
            yield cells(*(f"{row.gap_max_us / 1000:.2f} ({row.late})" for row in rows))
    yield f"up to {table('ticks', 'ticks', 'ticks').catchup_max.max()} jiffies"
    yield f"slept through {ticks('idle', 'short').smis_slept_through:,} of the short SMIs"


def timekeeping():
    accounts = {"By ticks": "by_ticks", "Billed": "billed", "By the TSC": "by_tsc", "Ran": "ran"}
    for heading, name in accounts.items():
        conditions = ("baseline", "short", "long")
        rows = (effect("accounting", each, metric=f"cpu_time_{name}") for each in conditions)
        yield cells(heading, *(f"{1000 * row.value:,.0f}" for row in rows))
    drift = table("drift", "drift", "drift")
    (tsc, jiffies), *loaded = (drift.iloc[row : row + 2].itertuples() for row in (0, 2, 4))
    yield cells("0", f"{tsc.drift_ms:+.1f} ms", f"{jiffies.drift_ms:+.0f} ms")
    for tsc, jiffies in loaded:
        lost_s = jiffies.drift_ms / 1000
        yield cells(f"{tsc.paused_s:.2f} s", f"{tsc.drift_ms:z.1f} ms", f"{lost_s:+.2f} s")


def realtime():
    frame = table("realtime", "latency", "latency")
    for row in frame[["Median (us)", "99.9% (us)", "Most (us)"]].to_numpy():
        yield cells(*(f"{value:,.0f}" for value in row))
    yield f"about {round(frame.samples.mean(), -3):,.0f} samples a row"


def driver():
    def time(us):
        return "" if pd.isna(us) else f"{us:,.0f}" if us > 1000 else f"{round(us, 1):g}"

    for row in table("validate", "validation", "dose").itertuples():
        times = (row.requested_us, row.driver_us, row.gap_us, row.lost_work_us)
        yield cells(*map(time, times), f"{row.counter_per_s:g}")


QUOTED = {
    published_timers: "docs/published.md",
    published_throughput: "docs/published.md",
    published_network: "docs/published.md",
    published_prediction: "docs/published.md",
    published_interactive: "docs/published.md",
    published_generators: "docs/published.md",
    published_guests: "docs/published.md",
    published_inspector: "docs/published.md",
    rimm: "docs/rimm.md",
    readme: "README.md",
    jitter: "docs/jitter.md",
    timekeeping: "docs/timekeeping.md",
    realtime: "docs/realtime.md",
    driver: "docs/driver.md",
}


@pytest.mark.parametrize("phrases", QUOTED, ids=lambda phrases: phrases.__name__)
def test_the_page_says_what_the_runs_give(phrases):
    text = re.sub(r"(?<=[0-9])\.0 \|", " |", page(QUOTED[phrases]))
    assert [words for words in phrases() if words not in text] == []


def test_no_figure_of_ours_among_the_published_goes_unchecked():
    name = "docs/published.md"
    known = [words for phrases, at in QUOTED.items() if at == name for words in phrases()]
    for line in (ROOT / name).read_text().splitlines():
        row = line.split("|")
        if len(row) == 6 and "`" in row[3] and re.search(r"[0-9]|warning", row[2]):
            assert any(words in line for words in known), line


def test_the_example_of_detect_is_its_reference_run(capsys):
    show(run("detect"), as_json=False)
    printed = " ".join(capsys.readouterr().out.split())
    assert "FAIL" in printed
    assert printed in page("docs/detect.md")
