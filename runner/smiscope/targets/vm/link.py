# SPDX-License-Identifier: MIT
"""Makes the link between two guests their bottleneck, as a real one is.

Left raw, it is as fast as the host emulates their CPUs, which varies by half from trial to trial.
"""

from smiscope.targets.shell import Shell
from smiscope_core.model import Say, last_lines

_RATE_MBIT, _DELAY_MS, _WINDOW_KIB = 20, 4, 32
_IN_WORDS = f"modelled: {_RATE_MBIT} Mbit/s, {_DELAY_MS} ms each way, TCP window {_WINDOW_KIB} KiB"

# The delay is on the way in: on the way out, netem would let a UDP sender flood it. The window is
# as small against a pause as a gigabit link's, or it would hide the receiver's pauses.
_SHAPE = f"""set -e
ip link add wire up type ifb
tc qdisc add dev wire root netem delay {_DELAY_MS}ms limit 10000
trap 'tc qdisc del dev eth1 ingress; tc qdisc del dev eth1 root' EXIT
tc qdisc add dev eth1 ingress
tc filter add dev eth1 ingress matchall action mirred egress redirect dev wire
tc qdisc replace dev eth1 root tbf rate {_RATE_MBIT}mbit burst 8k limit 300k
ip route change $(ip route show dev eth1 | cut -d ' ' -f 1) dev eth1 window {_WINDOW_KIB * 1024}
trap - EXIT
echo '{_IN_WORDS}' > /run/smiscope-link
"""


def model_link(shell: Shell, say: Say) -> None:
    done = shell.run(_SHAPE, check=False)
    if done.status:
        say(
            f"The link of {shell.name} stays raw, so results will vary widely. Its kernel needs "
            "IFB, NET_SCH_NETEM, NET_SCH_TBF, NET_SCH_INGRESS, NET_CLS_MATCHALL and "
            f"NET_ACT_MIRRED: {last_lines(done.stderr, 1)}"
        )
