# SPDX-License-Identifier: MIT
"""Runs the agent's command `wakeups` on a stand-in for cyclictest, whose clock runs fast."""

import subprocess
from pathlib import Path

from smiscope import agent


def build_stand_in(folder: Path) -> tuple[Path, Path]:
    """Builds the agent with a clock that the stand-in sets. Returns both programs."""
    source, fast, tool = Path(__file__).with_suffix(".c"), folder / "agent", folder / "tool"
    subprocess.run(["gcc", "-O2", "-o", tool, source], check=True)
    options = ["-DCLOCK", "-Wl,--wrap=now_ns,--wrap=read"]
    subprocess.run(["sh", agent.FOLDER / "build.sh", fast, *options, source], check=True)
    return fast, tool


def record(
    programs: tuple[Path, Path],
    folder: Path,
    duration: str,
    *tool_options: int,
    cycle: str = "100us",
    deadline: str = "50us",
) -> subprocess.Popen[bytes]:
    """Starts the agent on the stand-in, in `folder`."""
    fast, tool = programs
    options = ["--cpus", "0", "--cycle", cycle, "--duration", duration, "--deadline", deadline]
    return subprocess.Popen(
        [fast, "wakeups", *options, "--interval", "10s", "--", tool, *map(str, tool_options)],
        cwd=folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )
