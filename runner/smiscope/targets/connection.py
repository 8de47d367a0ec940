# SPDX-License-Identifier: MIT
"""Turns targets into machines. Above this module, all machines are alike."""

import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from smiscope.targets.local import LocalShell
from smiscope.targets.machine import Machine
from smiscope.targets.names import LocalTarget, SshTarget, Target, VmTarget
from smiscope.targets.shell import NeedsRoot
from smiscope.targets.ssh import open_ssh, real_host
from smiscope.targets.vm.boot import boot
from smiscope_core.model import Say, SmiscopeError

PEER_SUFFIX = " (peer)"
"""Tells a peer VM from a target with the same options."""

_TWO_VMS = "--target vm:clock=real --peer vm:clock=real"


def name_peers(targets: Sequence[Target], peers: Sequence[Target]) -> list[Target]:
    """The peers under names of their own. Refuses machines that could not reach each other."""
    everyone = [*targets, *peers]
    guests = [member for member in everyone if isinstance(member, VmTarget)]
    if not peers or not guests:
        if both := {t.name for t in targets} & {peer.name for peer in peers}:
            raise SmiscopeError(f"{both.pop()} is a target and a peer. Name it once.")
        return list(peers)
    if len(guests) != len(everyone) or len(peers) > 1:
        raise SmiscopeError(f"A VM reaches only one other VM. Use {_TWO_VMS}, or no VM at all.")
    if any(guest.options.clock == "exact" for guest in guests):
        raise SmiscopeError(f"Two VMs share no exact clock. Use {_TWO_VMS}.")
    return [replace(peer, name=peer.name + PEER_SUFFIX) for peer in peers]


@contextmanager
def connect(target: Target, say: Say, *, as_root: bool = True) -> Iterator[Machine]:
    """The machine, booted or logged in to for as long as the block lasts."""
    match target:
        case VmTarget():
            with boot({target.name: target.options}, say) as (guest,):
                yield guest
        case LocalTarget():
            shell = LocalShell(target.name, as_root=as_root)
            yield Machine(target.name, shell, socket.gethostname())
        case SshTarget():
            options = [f"-l{target.user}"] if target.user else []
            options += [f"-p{target.port}"] if target.port else []
            with open_ssh(target.name, target.host, options, as_root=as_root) as remote:
                yield Machine(target.name, remote, real_host(remote))


@contextmanager
def connect_as_able(target: Target, say: Say, *, may_ask: bool) -> Iterator[Machine]:
    """As root if that can be had, and else as the user. Only with `may_ask` may sudo prompt."""
    as_root = True
    if isinstance(target, LocalTarget) and not may_ask:
        as_root = not LocalShell("", as_root=False).run("sudo -n true", check=False).status
    with ExitStack() as stack:
        try:
            machine = stack.enter_context(connect(target, say, as_root=as_root))
            machine.shell.argv("true")  # A local shell tries sudo only now.
        except NeedsRoot:
            machine = stack.enter_context(connect(target, say, as_root=False))
        yield machine


@contextmanager
def connect_group(target: Target, peers: Sequence[Target], say: Say) -> Iterator[list[Machine]]:
    """The target and then its peers (from `name_peers`), able to reach each other."""
    group = [target, *peers]
    with ExitStack() as stack:
        if guests := {m.name: m.options for m in group if isinstance(m, VmTarget)}:
            yield list(stack.enter_context(boot(guests, say)))
        else:
            yield [stack.enter_context(connect(member, say)) for member in group]
