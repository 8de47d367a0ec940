# SPDX-License-Identifier: MIT
"""This is the command `smiscope vm`."""

import shlex
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

import click

from smiscope.cli.options import target_option
from smiscope.cli.terminal import out, say
from smiscope.targets import Target
from smiscope.targets.machine import showing_consoles
from smiscope.targets.names import VmTarget
from smiscope.targets.shell import terminating
from smiscope.targets.vm.boot import Guest, boot
from smiscope.targets.vm.images import build_images
from smiscope.targets.vm.snapshot import saved_guest
from smiscope_core import cache


@click.group()
def command() -> None:
    """The emulated machine. Each boot starts from a clean disk."""


def _vms(targets: list[Target]) -> list[VmTarget]:
    vms = [target for target in targets if isinstance(target, VmTarget)]
    if len(vms) != len(targets):
        raise click.UsageError("--target must be vm or vm:OPTIONS here.")
    return vms


@contextmanager
def _guest(targets: list[Target]) -> Iterator[Guest]:
    target, *others = _vms(targets)
    if others:
        raise click.UsageError("Give one --target.")
    with boot({target.name: target.options}, say) as (guest,), showing_consoles(guest):
        yield guest


@command.command()
@target_option("vm")
def build(targets: list[Target]) -> None:
    """Build the VM into the cache."""
    for target in _vms(targets):
        images = build_images(target.options, say)
        saved_guest(target.name, target.options, images, say)
        out.print(f"{target.name} is ready: Linux {images.kernel.builder.release}")


@command.command()
@target_option("vm")
@click.pass_context
def shell(ctx: click.Context, targets: list[Target]) -> None:
    """Boot the VM and open a root shell in it."""
    with _guest(targets) as guest:
        if _vms(targets)[0].options.secure_boot == "on":
            say("Secure Boot refuses the unsigned driver; `exit` ends the VM.")
        else:
            say("`modprobe smidriver` loads the driver; `exit` ends the VM.")
        ctx.exit(subprocess.call(guest.shell.ssh("-q")))


@command.command("exec", context_settings={"allow_interspersed_args": False})
@target_option("vm")
@click.argument("words", nargs=-1, required=True, metavar="-- COMMAND...")
@click.pass_context
def execute(ctx: click.Context, targets: list[Target], words: tuple[str, ...]) -> None:
    """Boot the VM and run a command in it, passing on input, output and exit status.

    Several words are a program and its arguments. A single one is a line of shell.
    """
    script = shlex.join(words) if len(words) > 1 else words[0]
    with (
        _guest(targets) as guest,
        terminating(subprocess.Popen(guest.shell.argv(script))) as process,
    ):
        ctx.exit(guest.shell.wait(process, quiet_s=300))


@command.command()
def clean() -> None:
    """Delete the VM and all compiled modules from the cache."""
    for group in ("vm", "builds"):
        cache.clear(group)
    out.print(f"Deleted the VM from {cache.cache_folder()}")
