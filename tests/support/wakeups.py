# SPDX-License-Identifier: MIT
"""The agent's record of a cyclictest: made up, or from a stand-in for the tool."""

import subprocess
from collections import Counter
from pathlib import Path

from smiscope import agent
from smiscope_workloads.parsers.cyclictest_record import TOTALS, WORST
from support.runs import START_NS


def record_files(seconds, late=(), deadline_us=100, interval_us=311, usual_us=5):
    """One CPU's record. `late` has each late wake-up's second and its latency in us."""
    skipped = sum((us - 1) // interval_us for _, us in late)
    histogram = Counter(us for _, us in late)
    histogram[usual_us] += round(seconds * 1e6 / interval_us) - len(late) - skipped
    end_ns = round(seconds * 1e9)
    totals = {"cpu": 0, "start_ns": START_NS, "measured_ns": end_ns, "timed_ns": end_ns}
    totals |= {"wakeups": histogram.total(), "total_us": sum(u * n for u, n in histogram.items())}
    totals |= {"max_us": max(histogram), "late": sum(us > deadline_us for _, us in late)}
    totals |= {"lost": 0, "unlisted_max_us": usual_us}
    words = [f"{key}={value}" for key, value in totals.items()]
    words += [f"{us}:{count}" for us, count in sorted(histogram.items())]
    worst = "".join(f"0 {round(at_s * 1e9)} {us}\n" for at_s, us in late)
    return {TOTALS: " ".join(words) + "\n", WORST: worst}


def build_stand_in(folder):
    """Builds the agent with a clock that the stand-in sets. Returns both programs."""
    source, tool, fast = (
        Path(__file__).with_name("fast_cyclictest.c"),
        folder / "tool",
        folder / "agent",
    )
    subprocess.run(["gcc", "-O2", "-o", tool, source], check=True)
    options = ["-DCLOCK", "-Wl,--wrap=now_ns,--wrap=read", source]
    subprocess.run(["sh", agent.FOLDER / "build.sh", fast, *options], check=True)
    return fast, tool


def record(programs, folder, duration, *tool_options, cycle="100us", deadline="50us"):
    """Starts the agent on the stand-in, in `folder`."""
    fast, tool = programs
    options = ["--cpus", "0", "--cycle", cycle, "--duration", duration, "--deadline", deadline]
    return subprocess.Popen(
        [fast, "wakeups", *options, "--interval", "10s", "--", tool, *map(str, tool_options)],
        cwd=folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )
