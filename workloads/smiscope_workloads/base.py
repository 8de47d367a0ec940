# SPDX-License-Identifier: MIT
"""A workload turns plan keys into a shell job, and the job's output into metrics."""

import hashlib
from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import ClassVar

from pydantic import BaseModel, ConfigDict, Field

from smiscope_core.model import Build, Facts, Need, Notice, Reading, TimeNs, Unit
from smiscope_core.model.cpus import parse_cpus

LONG_TRIAL_S = 60
"""A trial that takes longer shows its progress, and keeps what it has measured if it is cut."""


@dataclass(frozen=True)
class Site:
    """This is where a workload is about to run."""

    facts: Facts
    address: str = "127.0.0.1"
    """The peers reach the target at this address."""
    peers: tuple[str, ...] = ()
    """The target reaches its peers at these addresses."""
    lists_events: bool = False
    """This asks for `Reading.late_events`, from a workload that does not always give them."""
    is_followed: bool = False
    """This asks even a short job to write its latencies as it runs."""
    taken: frozenset[int] = frozenset()
    """A real-time task never leaves these CPUs, so what is confined to them may never run."""

    @property
    def small(self) -> bool:
        """Returns whether to choose sizes that an emulator finishes."""
        return self.facts.platform == "emulated"

    def spare_cpus(self, measured: Collection[int]) -> set[int]:
        """Returns the online CPUs that are not measured, isolated or taken."""
        facts = self.facts
        online = parse_cpus(facts.online_cpus or f"0-{(facts.cpus or 1) - 1}")
        isolated = parse_cpus(facts.isolated_cpus) if facts.isolated_cpus else set()
        return online - isolated - self.taken - set(measured)


@dataclass(frozen=True)
class Live:
    """This is what a job writes while it runs, from which a part of a trial can be read."""

    file: str
    """This file has the latencies so far."""
    worst_us: Callable[[str], float | None]
    """This returns the largest latency in some of its lines, which follow its first ones."""
    is_replaced: bool = False
    """If this is set, the file does not grow, but is renamed into place whole."""
    other_files: tuple[str, ...] = ()
    """These grow line by line."""


@dataclass(frozen=True)
class Job:
    """This is a workload as POSIX shell, run by root.

    `before`, `command` and `after` run in the trial's folder, whose files become its raw files.
    $WORK is a folder on a disk, for anything large, that lasts as long as the run;
    the result of each build is in $WORK/NAME. Processes left behind are ended with the trial.
    """

    command: str
    """The command is timed. It may call `window_begin` and `window_end` to narrow the window."""
    expected_s: float | None
    """`command` takes roughly this long without SMIs. It is None if only running it can tell."""
    setup: str = ""
    """Runs once, in $WORK. What it leaves running is ended with the run."""
    before: str = ""
    after: str = ""
    """Runs even if the command failed."""
    peer_before: str = ""
    """Runs on each peer, and has returned before the target starts."""
    peer_after: str = ""
    builds: tuple[Build, ...] = ()
    """These are delivered to the target and its peers."""
    warmup: str | None = None
    """This stands in for `command` in the unrecorded first pass.

    With None the command itself runs, and with an empty string there is no such pass.
    """
    notices: tuple[Notice, ...] = ()
    reads_msr: bool = False
    """If this is set, the target loads the module msr for the run, where that is safe."""
    warmup_s: float | None = 1
    """`warmup` takes roughly this long, if it is a script. It is None if that is not known."""
    measured_cpus: frozenset[int] = frozenset()
    """Whatever else runs on the target keeps off these CPUs, if there is another."""
    live: Live | None = None
    uses_agent: bool = False
    """If this is set, `command` can run smiscope's agent as "$agent"."""

    @property
    def expected_warmup_s(self) -> float | None:
        """Returns the unrecorded first pass's length: 0 if there is none, and None if unknown."""
        if self.warmup is None:
            return self.expected_s
        return self.warmup_s if self.warmup else 0


@dataclass(frozen=True)
class Output:
    """This is what a job left behind on the target."""

    stdout: str
    stderr: str
    elapsed_s: float
    """This is the length of the timed window."""
    file: Callable[[str], str]
    """This returns the text of another raw file, which is empty if there is no such file."""
    site: Site = Site(Facts())
    baseline: bool = True
    """It is False if a load was asked for on any machine."""
    assumed_unit: str | None = None
    """This is for samples that name no unit. Only stored trials get one; a new trial fails."""
    partial: bool = False
    """If this is set, the job was cut short, and only the files of its `Live` may exist."""


class Workload(BaseModel):
    """This is a `[[workloads]]` table of a plan. Subclasses add their own keys as fields."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    uses_peers: ClassVar[bool] = False
    slides: ClassVar[bool] = False
    """This tells whether its cycles pass through every phase of a load within each trial."""

    name: str
    label: str | None = Field(default=None, min_length=1, max_length=200)
    """This is its name in the results, which is needed if a plan uses a workload twice."""
    timeout: TimeNs | None = None
    """A trial counts as stuck after this time. By default it follows from the expected time."""

    @property
    def title(self) -> str:
        return self.label or self.name

    @property
    def period_ns(self) -> int | None:
        """Returns the time between its requests or cycles, if they come on a schedule."""
        return None

    @property
    def deadline_ns(self) -> int | None:
        """Returns the latency past which one of them counts as missed."""
        return getattr(self, "deadline", None)

    def units(self) -> Mapping[str, Unit]:
        """Returns the metrics that it gives with these keys, on which a plan may set limits."""
        return {}

    def user_files(self) -> tuple[str, ...]:
        """Returns the paths, relative to the plan, that are copied to `user_files_folder`."""
        return ()

    @property
    def user_files_folder(self) -> str:
        """Returns the name of the folder under $WORK that holds the user's files."""
        return f"files-{hashlib.sha256(self.title.encode()).hexdigest()[:16]}"

    def needs(self) -> tuple[Need, ...]:
        """Returns the programs needed on the target, and on the peers if it uses them."""
        return ()

    @abstractmethod
    def job(self, site: Site) -> Job: ...

    @abstractmethod
    def parse(self, output: Output) -> Reading:
        """Returns the metrics, with the main one first. Raises SmiscopeError if there are none."""
