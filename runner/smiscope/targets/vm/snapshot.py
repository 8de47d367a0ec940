# SPDX-License-Identifier: MIT
"""Boots a guest once, and keeps it in the cache for later starts to resume.

Only for the exact clock. On the real one, the guest's TSC runs at this host's rate, and a cache
that moved to another host would resume a kernel that is calibrated for the wrong one.
"""

import inspect
import shutil
from contextlib import suppress
from pathlib import Path

from smiscope.targets.scratch import scratch_folder
from smiscope.targets.vm import cstates, overlay, secure_boot, systemd
from smiscope.targets.vm.emulator import Emulator, emulate, wait_until_booted
from smiscope.targets.vm.images import Images
from smiscope.targets.vm.options import VmOptions
from smiscope.targets.vm.qemu import MEMORY, State, cmdline, disks, qemu_argv
from smiscope.targets.vm.sandbox import Sandbox
from smiscope_core.cache import cached
from smiscope_core.model import MachineLost, Say, SmiscopeError

_OPTIONAL_SCRIPTS = (cstates.compile_script, secure_boot.partition_script, systemd.handover_script)


def saved_guest(name: str, options: VmOptions, images: Images, say: Say) -> State | None:
    """Returns the guest as it was before the first login, or None if it cannot be saved."""
    if options.clock != "exact":
        return None

    def make(entry: Path) -> None:
        say(f"Booting {name} and saving it, so that later starts take seconds")
        sandbox = Sandbox(name, images.tree, images.mounts(), {"/state": entry})
        for changes, disk in disks(options).items():
            sandbox.step("Saving the VM", f"qemu-img create -q -f qcow2 -F raw -b {disk} {changes}")
        with scratch_folder() as shared:
            overlay.make_keys(shared)
            shutil.copytree(shared, entry / "keys")
            with emulate(
                name, options, images, shared, state=State(entry, saved=False)
            ) as emulator:
                wait_until_booted([emulator])
                _save(emulator)
        sandbox.step("Saving the VM", f"zstd -q -1 --rm {MEMORY}; sync /state/*")

    inputs = (
        images.tree.name,
        images.mounts(),
        qemu_argv(options, None, None),
        cmdline(options, measured=True),
        inspect.getsource(overlay),
        [script.read_bytes() for script in overlay.scripts_for(options)],
        *filter(None, (script(options) for script in _OPTIONAL_SCRIPTS)),
    )
    return State(cached("vm/saved", inputs, make, say), saved=True)


def _save(emulator: Emulator) -> None:
    emulator.qmp("stop")
    emulator.qmp("migrate-set-parameters", {"max-bandwidth": 100 << 30})
    emulator.qmp("migrate", {"uri": f"file:{MEMORY}"})

    def saved() -> bool:
        migration = emulator.qmp("query-migrate")
        if migration["status"] == "failed":
            raise SmiscopeError(
                f"Saving {emulator.name} failed: {migration.get('error-desc', 'no reason given')}. "
                "Check that the cache has 1 GB free."
            )
        return bool(migration["status"] == "completed")

    emulator.wait_until(saved, "was not saved")


def copy_saved_keys(state: State, shared: Path) -> None:
    """Puts the keys that the saved guest knows where a new boot would have its own."""
    shutil.copytree(state.folder / "keys", shared, dirs_exist_ok=True)


def resume(emulator: Emulator) -> None:
    def loaded() -> bool:
        with suppress(MachineLost):  # QEMU is not listening yet, or has given up
            return bool(emulator.qmp("query-status")["status"] == "paused")
        return False

    emulator.wait_until(loaded, "did not resume; `smiscope vm clean` deletes its saved state")
    emulator.qmp("cont")
