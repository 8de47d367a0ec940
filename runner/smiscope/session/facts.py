# SPDX-License-Identifier: MIT
"""Gathers the facts that a run records about a machine."""

from pathlib import Path

from smiscope.targets import Shell
from smiscope_core.model import Facts, SmiscopeError, parse_status
from smiscope_core.model.records import VM_PRODUCT


def gather_facts(shell: Shell) -> Facts:
    answer = shell.run(Path(__file__).with_name("facts.sh").read_text())
    found = {key: value for key, value in parse_status(answer.text).items() if value}
    if found.get("machine") != "x86_64":
        raise SmiscopeError(
            f"{shell.name} is not an x86-64 Linux machine ({found.get('machine')}), and smiscope "
            "measures only those. The emulated one is --target vm."
        )
    product = found.get("product", "")
    if VM_PRODUCT in product:
        found |= {"platform": "emulated", "clock": product.split()[-1]}
    elif "virtual" in found:
        virtual = found["virtual"] == "yes" or product.startswith("QEMU") or "hypervisor" in found
        found["platform"] = "virtual" if virtual else "hardware"
    return Facts.model_validate(found)
