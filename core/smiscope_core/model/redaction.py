# SPDX-License-Identifier: MIT
"""Keeps passwords and addresses out of runs and reports, which users mail to vendors."""

import re
import shlex
from collections.abc import Sequence
from itertools import groupby

HIDDEN = "..."

_PARAMETER = re.compile(r'(?:[^\s"]|"[^"]*"?)+')
"""As in the kernel's own parser, double quotes protect spaces."""
AFFECTS_TIMING = re.compile(
    r"isolcpus|irqaffinity|kthread_cpus|nohz\w*|rcu[\w.]*|idle|\w*cpuidle\.\w+|processor\.\w+"
    r"|intel_idle\.\w+|(?:intel|amd)_pstate|cpufreq\.\w+|tsc\w*|clocksource[\w.]*|hpet|highres"
    r"|skew_tick|preempt\w*|mitigations|pti|spectre\w*|spec_\w+|retbleed|mds|l1tf|tsx\w*|mce"
    r"|nmi_watchdog|watchdog_thresh|(?:default_)?hugepages\w*|transparent_hugepage|numa\w*"
    r"|(?:intel_|amd_)?iommu[\w.]*|pcie_aspm[\w.]*|workqueue\.\w+|maxcpus|nr_cpus|nosmt|smt"
    r"|lockdown|efi|acpi|iomem|loglevel|smidriver\.\w+"
)
_NAME = re.compile(r"[a-zA-Z][\w.-]{0,60}")
_FLAG = re.compile(r"no[a-z_]{2,20}|ro|rw|quiet|splash|rhgb|debug|threadirqs|[a-z_]+\.[a-z_.]+|--")
_SWITCH = re.compile(r"(?i)[0-9]|on|off|y|n|yes|no|true|false|auto|force|disable|enable")

_ASSIGNMENT = re.compile(r"\w+=")
_PROGRAM = re.compile(r"[\w.+/-]{1,200}")
_CREDENTIAL = re.compile(
    r"""(?ix)(?: (?<![\w-])-p\s* | (?:pass|pwd|secret|token|key|auth|credential)[\w-]*[=:\s]\s*
                | (?:://|(?<![\w-])-(?:u|-user)\s+)[^\s:/@]+: ) (?:(?:bearer|basic)\s+)?
       (?: '([^']+)' | "([^"]+)" | ([^\s'";|&]+) )"""
)
_MIN_SECRET_CHARS = 4

_NAMING_WORDS = {
    **dict.fromkeys(("kubectl", "oc", "docker", "podman", "nerdctl", "crictl"), 2),
    **dict.fromkeys(("crun", "runc", "lxc", "incus", "tsh"), 2),
    **dict.fromkeys(("ssh", "chroot"), 1),
    "gcloud": 3,
    "nsenter": 0,
}
"""So many of each program's first operands say where it leads, as `exec POD` does."""
_OPTION = re.compile(r"-[a-zA-Z]|--[a-z-]{0,30}")
_TAKES_NO_VALUE = ("-i", "-T", "-q", "-a", "--", "--stdin", "--interactive", "--quiet", "--all")
_TAKES_A_PLACE = ("-n", "--namespace", "--context", "--container", "-t", "--target")
_PLACE = re.compile(r"(?:[\w.-]+@)?[\w/][\w./-]{0,100}")


def redact_cmdline(cmdline: str) -> str:
    """Keeps the values of the kernel parameters that affect timing, and the names of the rest."""
    kept, for_init = [], False
    for word in _PARAMETER.findall(cmdline):
        name, equals, value = word.partition("=")
        if for_init or (not _NAME.fullmatch(name) and word != "--"):
            kept.append(HIDDEN)
        elif AFFECTS_TIMING.fullmatch(name.replace("-", "_")) or _SWITCH.fullmatch(value):
            kept.append(word)
        elif equals:
            kept.append(f"{name}={HIDDEN}")
        else:
            kept.append(word if _FLAG.fullmatch(word) else HIDDEN)
        for_init |= word == "--"
    return " ".join(kept)


def redact_command(command: str) -> str:
    """Keeps only the name of the first program, as any argument may be a password."""
    try:
        args = shlex.split(command)
    except ValueError:
        return HIDDEN
    assigned = _ASSIGNMENT.match(command.lstrip()) and re.search(r"[`(]", command)
    program = next((word for word in args if not _ASSIGNMENT.match(word)), "").rstrip(";")
    if assigned or not _PROGRAM.fullmatch(program):
        return HIDDEN
    return program if len(args) == 1 else f"{program} {HIDDEN}"


def redact_transport(argv: Sequence[str]) -> str:
    """Keeps, of a command that reaches a machine, the words that are known to name the machine."""
    program = argv[0] if _PROGRAM.fullmatch(argv[0]) else HIDDEN
    operands = _NAMING_WORDS.get(program.rpartition("/")[2])
    if operands is None:
        return program if len(argv) == 1 else f"{program} {HIDDEN}"
    kept, previous = [program], "--"
    for word in argv[1:]:
        option, equals, value = word.partition("=")
        is_value = bool(_OPTION.fullmatch(previous)) and previous not in _TAKES_NO_VALUE
        if word in _TAKES_NO_VALUE or (_OPTION.fullmatch(word) and not (is_value and word[2:])):
            kept.append(word)
        elif equals and option.startswith("--") and _OPTION.fullmatch(option) and not is_value:
            names_place = option in _TAKES_A_PLACE and _PLACE.fullmatch(value)
            kept.append(word if names_place else f"{option}={HIDDEN}")
        elif is_value or word.startswith("-"):
            names_place = previous in _TAKES_A_PLACE and _PLACE.fullmatch(word)
            kept.append(word if names_place else HIDDEN)
        elif operands and _PLACE.fullmatch(word):
            kept.append(word)
            operands -= 1
        else:  # Here begins another program, whose options are not known.
            kept.append(HIDDEN)
            break
        previous = word
    return " ".join(word for word, _ in groupby(kept))


def hidden_words(argv: Sequence[str]) -> list[str]:
    """Returns the operands and the values that `redact_transport` leaves out."""
    shown = redact_transport(argv).split()
    words = (word for word in argv if word not in shown and not _OPTION.fullmatch(word))
    return [word.partition("=")[2] or word for word in words]


def redact_output(output: bytes, command: str, secrets: Sequence[str] = ()) -> bytes:
    """Hides the credentials of a command, and any other secrets, wherever its output has them."""
    found = {text for groups in _CREDENTIAL.findall(command) for text in groups} | set(secrets)
    found |= {text.rpartition("@")[0] for text in found}
    for secret in sorted(found, key=len, reverse=True):
        if len(secret) >= _MIN_SECRET_CHARS:
            output = output.replace(secret.encode(errors="replace"), HIDDEN.encode())
    return output
