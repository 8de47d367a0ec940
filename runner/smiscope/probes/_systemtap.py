# SPDX-License-Identifier: MIT
"""Builds a script of stap-scripts/ for a machine, and runs it there."""

import re
import shlex

from smiscope.session import Session
from smiscope.session.needs import missing
from smiscope_core.assets import read_sources
from smiscope_core.model import Build, Need, SmiscopeError

_STAPRUN = Need("staprun", debian="systemtap-runtime", fedora="systemtap-runtime")
_BUFFER_MB = 2
"""Each CPU's buffer holds over a minute of records at HZ=1000, in case the reader is starved."""

# A compile that fails is a result too, kept in the cache so that it is not paid for on every run.
# A missing tool or header, or a lack of room, is not kept: mending it must take effect.
_COMPILE = """
stop() {{ echo "$1" >&2; exit 1; }}
command -v stap >/dev/null || stop "stap is missing; install the package systemtap"
[ -e "$KDIR/Makefile" ] || stop "the kernel's headers are missing"
export KDIR KALLSYMS=symbols SYSTEMTAP_DIR="$PWD/cache"
mkdir -p out
if sh ./smistap -p4 -m {module} {script} >log 2>&1
then mv {module}.ko out/
else
    grep -q 'error: ' log || stop "$(cat log)"
    ! grep -E 'No space left|Killed|out of memory|Cannot allocate' log >&2 || exit 1
    {{ stap -V 2>&1 | head -n 1; grep -m 1 'error: ' log; }} >out/failed
fi
"""


def staprun_command(session: Session, name: str, output: str) -> str:
    """Returns the command that records NAME.stp into `output`, after trying it on the machine.

    Raises SmiscopeError, with the reason, if SystemTap cannot do that here.
    """
    if missing(session.shell, [_STAPRUN]):
        raise SmiscopeError("staprun is missing; install the package systemtap")
    module = f"smiscope_{name}"
    folder = shlex.quote(session.deliver(_build(session, f"{name}.stp", module)))
    if failure := session.shell.run(f"cat {folder}/failed", check=False).text.strip():
        raise SmiscopeError(f"it cannot build for this kernel ({'; '.join(failure.splitlines())})")

    # -T keeps staprun's reader threads, one on each CPU, from waking five times a second.
    # A longer time is paid for in each trial: SystemTap 5.1 waits up to three times that to exit.
    staprun = f"staprun -b {_BUFFER_MB} -T 1000 {folder}/{module}.ko"
    unload = f"[ ! -d /sys/module/{module} ] || staprun -d {module}"  # After a killed run.
    tried = session.shell.run(f"{unload}; {staprun} -o /dev/null -c true", check=False)
    if tried.status or "registration error" in tried.stderr:
        raise SmiscopeError(f"its module does not load ({' '.join(tried.stderr.split())})")
    # staprun starts the command once every probe is armed, and ends it when it is itself ended.
    return f"""{staprun} -o {output} -c 'sh -c "echo recording; exec sleep 1000d"'"""


def _build(session: Session, script: str, module: str) -> Build:
    sources = read_sources("stap-scripts", script, "smistap", "tapset/*.stp")
    probed = re.findall(r'kprobe\.function\("(\w+)"\)', sources[script].decode())
    # Only the names matter, and addresses change with every boot.
    listed = session.shell.run(f"grep -E ' ({'|'.join(probed)})$' /proc/kallsyms", check=False)
    names = sorted({line.split()[2] for line in listed.text.splitlines()})
    symbols = "".join(f"ffffffff81000000 T {name}\n" for name in names).encode()
    return Build(
        module, sources | {"symbols": symbols}, _COMPILE.format(module=module, script=script)
    )
