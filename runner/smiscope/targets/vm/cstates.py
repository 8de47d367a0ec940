# SPDX-License-Identifier: MIT
"""The ACPI table that gives the emulated CPUs the idle states C1, C2 and C3.

QEMU's CPUs can only halt, so each state has the type C1 and an empty register, which Linux enters
by HLT. It names the states by their place in the table, and its governor chooses among them by
their latencies, as on silicon.
"""

from smiscope.targets.vm.options import VmOptions

_EXIT_LATENCIES_US = (1, 200, 1500)
_STATE = "Package () {{ ResourceTemplate () {{ Register (FFixedHW, 0, 0, 0) }}, 1, {latency}, 0 }}"
_CPU = r"""
    External (\_SB.CPUS.C{cpu:03X}, ProcessorObj)
    Scope (\_SB.CPUS.C{cpu:03X}) {{ Method (_CST) {{ Return (\CSTS) }} }}"""
_SCRIPT = """cat > /vm/cstates.asl <<'END'
DefinitionBlock ("", "SSDT", 2, "SMISCO", "CSTATES", 1) {{
    Name (CSTS, Package () {{ {count}, {states} }}){cpus}
}}
END
iasl -vs -p "$boot/cstates" /vm/cstates.asl
"""


def compile_script(options: VmOptions) -> str:
    """Returns the shell that compiles the table to `$boot/cstates.aml`, if the guest has one."""
    if options.cstates == "off":
        return ""
    return _SCRIPT.format(
        count=len(_EXIT_LATENCIES_US),
        states=", ".join(_STATE.format(latency=us) for us in _EXIT_LATENCIES_US),
        cpus="".join(_CPU.format(cpu=cpu) for cpu in range(options.cpus)),
    )
