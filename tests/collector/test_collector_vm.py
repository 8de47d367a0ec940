# SPDX-License-Identifier: MIT
"""The collector against real SMIs, and against `detect --without-module`."""

import re

import pytest

from support.collecting import collect_on
from support.detections import detect_on

pytestmark = pytest.mark.vm
FULL = pytest.mark.full
# With /usr hidden, busybox is the only program that there is.
BUSYBOX = """mkdir -p /run/busybox; cp "$(command -v busybox)" /run/busybox
/run/busybox/busybox --install -s /run/busybox
unshare --mount sh -c 'PATH=/run/busybox; mount -t tmpfs none /usr; ln -s $PATH /usr/bin
exec sh "$@"' sh"""
SHELLS = {"dash": "dash", "bash": "bash", "busybox": BUSYBOX}
NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups sh"
STATE = """find /tmp /var/tmp /dev/shm /var/lib /root /run -name '*smiscope-agent*'
cut -d ' ' -f 1 /proc/modules; cat /proc/sys/kernel/tainted; pgrep 'smiscope|gzip|awk'; :"""


@pytest.fixture(scope="module")
def noisy(vm):
    """The chipset raises an SMI every 64 ms, and the delay handler holds each for 200 us."""
    guest = vm()
    guest.shell.run("""modprobe -r smidriver; modprobe smidriver allow_chipset=1
        echo start generator=chipset period=64ms duration=200us > /proc/smidriver/control""")
    yield guest
    guest.shell.run("rmmod smidriver")


@pytest.fixture(scope="module")
def by_detect(noisy, tmp_path_factory):
    return detect_on(noisy, tmp_path_factory.mktemp("detect"), "1500ms", without_module=True)[0]


@pytest.mark.parametrize(
    "shell", [pytest.param("dash", marks=FULL), pytest.param("bash", marks=FULL), "busybox"]
)
def test_it_finds_what_detect_finds_and_leaves_nothing(noisy, by_detect, tmp_path, shell):
    before = noisy.shell.run(STATE).text
    found, told = collect_on(noisy, tmp_path, "--duration 1500ms", SHELLS[shell])
    print(found, by_detect, told, sep="\n")
    assert noisy.shell.run(STATE).text == before
    assert found["smi_count"] == pytest.approx(found["elapsed_s"] / 0.064, abs=1)
    for key in ("method", "verdict", "platform", "cpus", "counter", "regularity"):
        assert found[key] == by_detect[key]
    (source,), (expected,) = found["sources"], by_detect["sources"]
    assert source["period_us"] == pytest.approx(expected["period_us"], rel=0.001)
    assert source["period_us"] == pytest.approx(64_000, rel=0.001)
    # This timer keeps step with the tick, and so meets it every time or never.
    tick_us = max(found["other_max_us"] or 0, by_detect["other_max_us"] or 0)
    assert source["p50_us"] == pytest.approx(expected["p50_us"], abs=1 + tick_us)
    assert 202 < found["p50_us"] < 207 + tick_us
    assert f"SMIs: {found['smi_count']} in 1.5 s" in told
    assert re.search(rf"Longest SMI: (at least )?{found['max_us']:.1f} us", told)


@FULL
def test_passive(noisy, tmp_path):
    found, told = collect_on(noisy, tmp_path, "--duration 25s --passive")
    assert found["smi_count"] == pytest.approx(25 / 0.064, abs=1.5)
    assert found["max_us"] == pytest.approx(204.3, rel=0.1)
    assert (found["method"], found["verdict"]) == ("sampler", "fail")
    assert found["period_us"] == pytest.approx(64_000, rel=0.001)
    assert f"Longest SMI: at least {found['max_us']:.1f} us" in told


@FULL
def test_without_root_the_count_is_unknown_and_there_is_no_pass(noisy, tmp_path):
    found, told = collect_on(noisy, tmp_path, "--duration 500ms", NOBODY)
    assert (found["smi_count"], found["verdict"]) == (None, None)
    assert "Use root" in found["no_count"]
    assert found["other_max_us"] > 202
    assert "SMIs: unknown, as no counter can be read without root" in told


@FULL
def test_a_machine_within_the_limit_passes(noisy, tmp_path):
    control = "echo stop > {0}; echo start generator=chipset period=64ms duration={1} > {0}"
    noisy.shell.run(control.format("/proc/smidriver/control", "50us"))
    try:
        found, _ = collect_on(noisy, tmp_path, "--duration 1s")
    finally:
        noisy.shell.run(control.format("/proc/smidriver/control", "200us"))
    assert (found["verdict"], found["smi_count"] > 14) == ("pass", True), found
