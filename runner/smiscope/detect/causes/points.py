# SPDX-License-Identifier: MIT
"""Lists the kernel functions that are probed. None needs debug information."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Literal

PATH_PARTS = 6
"""This many of the last parts of an ACPI method's path are read. See WORDS in the agent."""


@dataclass(frozen=True)
class TracePoint:
    role: Literal["call", "ask", "method", "method end", "evaluation"]
    """A call may raise SMIs. An ask is a request that waits for a worker thread's call."""
    kind: Literal["efi", "acpi", "driver"]
    functions: tuple[str, ...]
    """The first that the kernel has is taken."""
    what: str = ""
    queue: str | None = None
    """An ask and the calls that serve it have the same queue."""
    modules: tuple[str, ...] = ()
    """It is looked for only if one of these is loaded."""
    usual: bool = True
    """This tells whether every kernel with this kind of call is expected to have it."""

    def applies(self, present: Container[str]) -> bool:
        """`present` has the loaded modules, and `efi` and `acpi` if the firmware gives those."""
        return any(name in present for name in self.modules or [self.kind])

    def fetches(self) -> list[str]:
        """Returns what is read at the function's entry, in the syntax of kprobe_events."""
        if self.role == "method":
            # A node of ACPICA's namespace has its name at 12, and its parent at 16.
            return [f"+12({'+16(' * up}%di{')' * up})" for up in range(PATH_PARTS)]
        return ["%di" if self.kind == "acpi" else r"\0", *[r"\0"] * (PATH_PARTS - 1)]


_EFI_SERVICES = {
    "GetVariable": "get_variable",
    "GetNextVariableName": "get_next_variable",
    "SetVariable": "set_variable",
    "QueryVariableInfo": "query_variable_info",
    "GetTime": "get_time",
    "SetTime": "set_time",
    "GetWakeupTime": "get_wakeup_time",
    "SetWakeupTime": "set_wakeup_time",
    "UpdateCapsule": "update_capsule",
}
_AT_ONCE = ("virt_efi_set_variable_nb", "virt_efi_set_variable_nonblocking")
_ON_CPU_0 = {"dell_smm_hwmon": "i8k_smm_func", "dcdbas": "raise_smi"}
_IN_THE_CALLER = (
    ("gsmi", ("gsmi_exec", "gsmi_exec.constprop.0")),
    ("pcc_cpufreq", ("pcc_cpufreq_target",)),
    ("pcc_cpufreq", ("pcc_get_freq",)),
    ("samsung_laptop", ("sabi_command",)),
)

POINTS = (
    TracePoint("call", "efi", ("efi_call_rts",), "EFI call", "efi"),
    *(
        TracePoint(
            "ask", "efi", (f"virt_efi_{name}",), f"EFI {service}", "efi", usual="var" in name
        )
        for service, name in _EFI_SERVICES.items()
    ),
    TracePoint("call", "efi", _AT_ONCE, "EFI SetVariable", usual=False),
    TracePoint("call", "acpi", ("acpi_os_write_port",), "ACPI port write"),
    TracePoint("method", "acpi", ("acpi_ds_begin_method_execution",)),
    TracePoint("method end", "acpi", ("acpi_ds_terminate_control_method",)),
    TracePoint("evaluation", "acpi", ("acpi_ps_execute_method",)),
    TracePoint("ask", "driver", ("smp_call_on_cpu",), queue="cpu0", modules=tuple(_ON_CPU_0)),
    *(TracePoint("call", "driver", (f,), name, "cpu0", (name,)) for name, f in _ON_CPU_0.items()),
    *(TracePoint("call", "driver", fs, name, modules=(name,)) for name, fs in _IN_THE_CALLER),
)
