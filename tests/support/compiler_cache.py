# SPDX-License-Identifier: MIT
"""Spares an emulated CPU the minutes that compiling the module takes, by way of ccache.

The host fills the cache with the guest's own compiler and headers. In the guest, make, the
preprocessing of the probes, objtool, modpost and the linker still run, and so does the compiler
for any command or source that differs.
"""

import shlex

from smiscope.targets.builder import driver_build
from smiscope.targets.files import pack, send, send_archive
from smiscope.targets.vm.sandbox import Sandbox
from smiscope.targets.vm.tree import unpack_packages
from smiscope_core.cache import cached
from support.manual import install_packages

_COMPILER = "x86_64-linux-gnu-gcc-14"
_WRAPPER = f"""#!/bin/sh
export CCACHE_DIR=/var/cache/ccache CCACHE_COMPILERCHECK=none CCACHE_UMASK=0
export CCACHE_SLOPPINESS=include_file_ctime,include_file_mtime,locale
exec ccache /usr/bin/{_COMPILER} "$@"
"""


def prime_compiler_cache(guest, *folders):
    """Has ccache ready for a build of the module in each of those folders of the guest."""
    images, sources = guest.emulator.images, driver_build().sources
    script = f"""export PATH=/wrapper:$PATH:/ccache/usr/bin
    export LD_LIBRARY_PATH=/ccache/usr/lib/x86_64-linux-gnu
    mkdir -p /wrapper; printf %s {shlex.quote(_WRAPPER)} > /wrapper/{_COMPILER}; chmod +x /wrapper/*
    cat > /tmp/sources.tar
    for folder in {shlex.join(folders)}; do
        mkdir -p $folder; tar -x -m -f /tmp/sources.tar -C $folder
        make -s -j$(nproc) -C $folder KDIR=/lib/modules/{guest.builder.release}/build
    done
    tar -c -f /out/ccache.tar -C /var/cache ccache"""

    def make(entry):
        readable = {
            "/kernel": images.kernel.folder / "root",
            "/ccache": unpack_packages("ccache", print),
        }
        writable = {"/out": entry, "/var/cache": entry / "cache", "/var/lib": entry / "lib"}
        for folder in writable.values():
            folder.mkdir(exist_ok=True)
        Sandbox("vm", images.tree, readable, writable).run(f"set -e\n{script}", pack(sources))

    inputs = (images.kernel.folder.name, sorted(sources.items()), script)
    archive = cached("builds/test-ccache", inputs, make, print) / "ccache.tar"
    install_packages(guest, "ccache")
    send_archive(guest.shell, archive.read_bytes(), "/var/cache")
    send(guest.shell, {_COMPILER: _WRAPPER.encode()}, "/usr/local/bin")
