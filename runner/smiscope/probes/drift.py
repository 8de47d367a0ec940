# SPDX-License-Identifier: MIT
"""Sets the system clock against the battery-backed clock, which runs on through SMM unaided."""

from smiscope.probes.base import Instrument
from smiscope.session import Session
from smiscope_core.model import SmiscopeError

_RTC = "/sys/class/rtc/rtc0/since_epoch"

# The RTC shows whole seconds, so this waits for the next one and notes the system clock on either
# side. It sleeps until that second is near and then polls with builtins alone. No SMIs are injected
# meanwhile.
_STAMP = f"""
drift_now() {{ {{ read -r _; read -r _; read -r _ _ now _; }} </proc/timer_list; }}
drift_wait() {{
    read -r first <{_RTC} || exit
    tries=0 second=$first
    while [ "$second" = "$first" ] && [ $((tries += 1)) -le 20 ]; do
        sleep 0.05
        read -r second <{_RTC} || exit
    done
    sleep 0.9
}}
drift_stamp() (
    drift_wait
    drift_now
    give_up=$((now + 3000000000))
    read -r first <{_RTC} || exit
    second=$first
    while [ "$second" = "$first" ]; do
        before=$now
        drift_now
        read -r second <{_RTC} || exit
        if [ "$now" -gt "$give_up" ]; then
            echo "The RTC stands still, so the probe drift has no reference." >&2
            exit 1
        fi
    done
    drift_now
    offset=$(awk '$1 == ".offset:" && ++base == 2 {{ print $2; exit }}' /proc/timer_list)
    echo "$1: $second $before $now $offset" >>drift.txt
)
"""


def prepare(session: Session) -> Instrument:
    if session.shell.run(f"cat {_RTC}", check=False).status:
        raise SmiscopeError(
            f"The probe drift needs a real-time clock, and {_RTC} cannot be read. "
            "Run `modprobe rtc_cmos`, or take the probe out of the plan."
        )
    return Instrument(
        start=f"{_STAMP}drift_stamp begin || exit 1",
        stop="[ ! -s drift.txt ] || drift_stamp end || :",
    )
