# SPDX-License-Identifier: MIT
"""What a stored run says about itself. Readers ignore fields that they do not know."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, field_validator

from smiscope_core.model.metrics import Notice
from smiscope_core.model.redaction import redact_cmdline, redact_command

BASELINE = "baseline"
"""The condition without injected SMIs."""

VM_PRODUCT = "smiscope-vm"
"""The product name by which the emulated machine is known, however it is reached."""

XEN_DOM0 = "Xen (dom0)"

RunKind = Literal["plan", "detect", "scan", "import", "rimm"]
SearchGenerator = Literal["delay", "stall", "integrity"]
Platform = Literal["hardware", "virtual", "emulated", "unknown"]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="ignore")


class Facts(_Record):
    """A machine as it was when first measured. None stands for unknown."""

    platform: Platform = "unknown"
    clock: Literal["exact", "real"] = "real"
    """`exact` in the emulated machine whose time counts instructions."""
    hypervisor: str | None = None
    """That it runs under, if it has a name: `KVM`, `Xen (HVM)`, `Xen (dom0)`."""
    hostname: str | None = None
    kernel: str | None = None
    kernel_build: str | None = None
    hz: int | None = None
    cmdline: Annotated[str, AfterValidator(redact_cmdline)] | None = None
    """The kernel's command line, without the values that may be secret."""
    cpu: str | None = None
    cpu_vendor: str | None = None
    cpus: int | None = None
    online_cpus: str | None = None
    isolated_cpus: str | None = None
    rt_throttling: bool | None = None
    """Whether sched_rt_runtime_us is under its period. That alone does not tell whether a real-time
    task can keep its CPU for good."""
    product: str | None = None
    board: str | None = None
    bios: str | None = None
    microcode: str | None = None
    mitigations: str | None = None
    clocksource: str | None = None
    governor: str | None = None
    cpuidle: str | None = None
    lockdown: str | None = None
    distribution: str | None = None
    link: str | None = None
    """What holds back the link between two emulated machines."""

    @property
    def is_intel(self) -> bool:
        """Whether the processor is Intel's, which keeps its count of SMIs in a register."""
        return self.cpu_vendor == "GenuineIntel"

    @property
    def in_guest(self) -> bool:
        """Whether a hypervisor stands between it and the SMI counter."""
        return self.platform == "virtual" or self.hypervisor is not None


class Trial(_Record):
    """One replicate: a workload under a condition on a target."""

    index: int
    """From 1, in the order of the schedule."""
    target: str
    workload: str
    """The workload's label."""
    condition: str = BASELINE
    block: int = 1


class Result(_Record):
    """How a trial ended. Its numbers are in the raw files."""

    status: Literal["ok", "failed"] = "ok"
    error: str | None = None
    notices: tuple[Notice, ...] = ()
    files: dict[str, tuple[int, int]] | None = None
    """Each raw file's size and CRC-32, by its path in the trial. Early runs have no such record."""

    @field_validator("notices", mode="before")
    @classmethod
    def _add_codes(cls, notices: Any) -> Any:
        """Gives a code to each warning that an early run stored without one."""
        if not isinstance(notices, list):
            return notices
        return [{"code": "uncoded"} | n if isinstance(n, dict) else n for n in notices]


class Search(_Record):
    """What `budget` was asked for."""

    generator: SearchGenerator
    longest_ns: dict[int, int]
    """By period, the longest pause that may be tried."""


class Manifest(_Record):
    """The head of a run."""

    format: int
    id: str
    kind: RunKind
    name: str
    created: AwareDatetime
    smiscope: str
    """The version that made the run."""
    plan: dict[str, Any]
    """For a plan, the plan with defaults filled in and sweeps expanded; otherwise the options."""
    schedule: tuple[Trial, ...]
    seed: int | None = None
    peers: tuple[str, ...] = ()
    injectors: dict[str, str] = {}
    """By target, the host that raised and counted its SMIs, where it was not its own."""
    facts: dict[str, Facts] = {}
    """By target, peer or injector, for those that were reached."""
    files_sha256: dict[str, str] = {}
    """By workload, a digest of the user's files that were sent with it."""
    search: Search | None = None
    """Set if `budget` made the run, whose conditions and schedule then grew step by step."""

    @field_validator("plan")
    @classmethod
    def _hide_arguments(cls, plan: dict[str, Any]) -> dict[str, Any]:
        """The arguments of `--during` are never stored, nor shown from a run that has them."""
        during = plan.get("during")
        return plan | {"during": redact_command(during)} if isinstance(during, str) else plan
