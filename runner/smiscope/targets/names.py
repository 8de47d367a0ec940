# SPDX-License-Identifier: MIT
"""Parses targets such as `vm:kernel=rt`, `ssh://admin@node[01-64]:2222` and `slurm:`."""

import math
import re
import shlex
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException
from ClusterShell.RangeSet import RangeSetException

from smiscope.targets import slurm
from smiscope.targets.vm.options import VmOptions, parse_options
from smiscope_core.model import Facts, SmiscopeError
from smiscope_core.model.redaction import HIDDEN, redact_transport

MAX_TARGETS = 4096
_MAX_EXPANDED = 4 * MAX_TARGETS
"""This limits a range with its exclusions. ClusterShell expands so many in half a second."""

_SSH = re.compile(
    r"ssh://(?:(?P<user>\w[\w.@-]*)@)?"
    r"(?:\[(?P<ipv6>[0-9a-f.]*:[0-9a-f:.]*)\]|(?P<hosts>\w[\w.,!/\[\]-]*?))"
    r"(?::(?P<port>\d{1,5}))?/?",
    re.IGNORECASE | re.ASCII,
)
_SLURM = re.compile(r"slurm:(?://(?P<nodes>\w[\w.,!/\[\]-]*?)?/?)?", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class LocalTarget:
    name: str


@dataclass(frozen=True)
class SshTarget:
    name: str
    host: str
    user: str | None
    port: int | None


@dataclass(frozen=True)
class VmTarget:
    name: str
    options: VmOptions


@dataclass(frozen=True)
class SlurmTarget:
    name: str
    node: str


@dataclass(frozen=True)
class ExecTarget:
    name: str
    """This is stored and shown, so it lacks every word of the command that may be a secret."""
    argv: tuple[str, ...] = field(repr=False)


RemoteTarget = SshTarget | SlurmTarget | ExecTarget
Target = LocalTarget | RemoteTarget | VmTarget


def presumed_facts(target: Target) -> Facts:
    """Returns the facts that are known without reaching the target."""
    if isinstance(target, VmTarget):
        return Facts(platform="emulated", clock=target.options.clock, cpus=target.options.cpus)
    return Facts(platform="hardware")


def parse_targets(texts: Iterable[str], *, typed: bool = False) -> list[Target]:
    """Returns the targets, with node ranges expanded.

    Only texts that the user has `typed` may be `exec:`. A plan or a run may come from anyone.
    """
    texts = [text.strip() for text in texts]
    if not typed and (command := next((t for t in texts if t.lower().startswith("exec:")), None)):
        raise SmiscopeError(
            f"smiscope runs no command that a plan or a run names. Give {command!r} on the "
            "command line, in full."
        )
    targets = [target for text in texts for target in _parse(text)]
    same = Counter(t if isinstance(t, ExecTarget) else LocalTarget(t.name) for t in targets)
    for target, count in same.items():
        if count > 1:
            raise SmiscopeError(f"{target.name} is named {count} times. Name each machine once.")
    if nodes := [target.node for target in targets if isinstance(target, SlurmTarget)]:
        slurm.require_job(nodes)
    # Commands that differ only in hidden words are told apart by their places.
    names = Counter(target.name for target in targets)
    return [
        replace(target, name=f"{target.name} ({place})") if names[target.name] > 1 else target
        for place, target in enumerate(targets, 1)
    ]


def _parse_command(command: str) -> ExecTarget:
    try:
        argv = shlex.split(command)
    except ValueError:
        raise SmiscopeError("The command after exec: has an open quote. Close it.") from None
    if not argv:
        raise SmiscopeError("exec: needs a command, as in 'exec:kubectl exec -i POD --'.")
    if any(word.rpartition("=")[2] == HIDDEN for word in argv):
        raise SmiscopeError(f"After exec:, replace each {HIDDEN} with the words that it hides.")
    if "=" in argv[0]:
        raise SmiscopeError("No shell runs the command after exec:. Put env before NAME=VALUE.")
    return ExecTarget(f"exec:{redact_transport(argv)}", tuple(argv))


def _parse(text: str) -> list[Target]:
    kind, _, rest = text.partition(":")
    if text.lower() == "local":
        return [LocalTarget("local")]
    if kind.lower() == "vm":
        return [VmTarget(f"vm:{rest}" if rest else "vm", parse_options(rest))]
    if kind.lower() == "exec":
        return [_parse_command(rest)]
    if match := _SLURM.fullmatch(text):
        nodes = _expand(match["nodes"] or slurm.allocated_nodes())
        return [SlurmTarget(f"slurm://{node}", node) for node in nodes]
    match = _SSH.fullmatch(text)
    if not match or not 0 < int(match["port"] or 22) < 65536:
        raise SmiscopeError(
            f"{text!r} is not a target. Write vm, vm:kernel=rt, local, ssh://[user@]host[:port], "
            "ssh://node[01-64], slurm:, slurm://node[01-64] or exec:COMMAND."
        )
    user, port = match["user"], int(match["port"]) if match["port"] else None
    before, after = f"ssh://{user}@" if user else "ssh://", f":{port}" if port else ""
    if address := match["ipv6"]:
        return [SshTarget(f"{before}[{address}]{after}", address, user, port)]
    return [SshTarget(before + host + after, host, user, port) for host in _expand(match["hosts"])]


def _expand(pattern: str) -> list[str]:
    too_many = SmiscopeError(f"{pattern} has over {MAX_TARGETS} hosts. Split it into runs.")
    # ClusterShell spells a range out before it can count it.
    if _count_expanded(pattern) > _MAX_EXPANDED:
        raise too_many
    try:
        nodes = NodeSet(pattern, resolver=RESOLVER_NOGROUP)
    except (NodeSetException, RangeSetException) as error:
        raise SmiscopeError(f"{pattern} is not a range like node[01-64]: {error}") from None
    if len(nodes) > MAX_TARGETS:
        raise too_many
    if not nodes:
        raise SmiscopeError(f"{pattern} leaves no host. Exclude fewer.")
    return list(nodes)


def _count_expanded(pattern: str) -> int:
    """Counts the names in the pattern, including those after a `!` and any that repeat."""
    terms = re.findall(r"(?:\[[^\]]*\]?|[^,!\[])+", pattern)
    return sum(math.prod(map(_numbers_in, re.findall(r"\[([^\]]*)", term))) for term in terms)


def _numbers_in(bracket: str) -> int:
    spans = re.findall(r"(\d+)-(\d+)(?:/(\d+))?", bracket)
    # Floats take any number of digits.
    more = sum(abs(float(b) - float(a)) // max(float(step or 1), 1) for a, b, step in spans)
    return bracket.count(",") + 1 + int(min(_MAX_EXPANDED, more))
