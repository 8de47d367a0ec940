# SPDX-License-Identifier: MIT
"""Plan keys in, and metrics out of the tools' output."""

import random

import pytest
from pydantic import ValidationError

from smiscope_core.model import SmiscopeError
from smiscope_workloads import WORKLOADS
from support.jobs import output

RATE = {"run": "x", "pattern": r"rate: (\S+)", "unit": "op/s", "better": "higher"}
FRAMES = (
    "fps frames time_ns\n9 1 110000000\n29 1 34000000\n30 1 33000000\n100 83 823000000\n"
    "frames: 86\nelapsed_ns: 1000000000\nlongest_ns: 110000000\n"
)
AB = "Failed requests:        3\nRequests per second:    250.50 [#/sec] (mean)\n"
PERCENTILES = {"percentiles.csv": "Percentage served,Time in ms\n9,1.0\n99,2.500\n100,101.250\n"}
MPI = "ranks: 2\noperations: 640\nelapsed_ns: 2000000000\nlongest_ns: 100500000\n"


def values(name, out, **keys):
    reading = WORKLOADS[name](name=name, **keys).parse(out)
    return {metric.name: metric.value for metric in reading.metrics}


@pytest.mark.parametrize(
    ("name", "keys", "hint"),
    [
        ("command", {"run": " "}, "run"),
        ("command", RATE | {"pattern": "("}, "not a regular expression"),
        ("command", RATE | {"pattern": "rate"}, "exactly one group"),
        ("command", RATE | {"pattern": "(a)(b)"}, "exactly one group"),
        ("command", {"run": "x", "pattern": "(1)"}, "needs a unit"),
        ("command", {"run": "x", "unit": "s"}, "add pattern"),
        ("command", RATE | {"metric": "elapsed"}, "another name"),
        ("openssl", {"seconds": 0}, "seconds"),
        ("openssl", {"seconds": True}, "seconds"),
        ("netperf", {"test": "udp_rr", "message_bytes": 65_508}, "lower message_bytes"),
        ("compile", {"jobs": 0}, '"all"'),
        ("compile", {"goal": "a; reboot"}, "goal"),
        ("compile", {"source": "linux"}, "full path"),
        ("compute", {"test": "nbench"}, "folder"),
        ("lmbench", {"seconds": 1}, "seconds"),
        ("audio", {"buffer": "20"}, "no unit"),
        ("audio", {"buffer": "1us"}, "between 1ms and 2s"),
    ],
)
def test_bad_keys_are_refused_with_the_fix(name, keys, hint):
    with pytest.raises(ValidationError, match=hint):
        WORKLOADS[name](name=name, **keys)


@pytest.mark.parametrize("name", sorted(WORKLOADS))
def test_a_stored_table_reads_back_the_same(name):
    chosen = WORKLOADS[name](name=name, **(RATE if name == "command" else {}))
    assert WORKLOADS[name].model_validate(chosen.model_dump(mode="json")) == chosen


@pytest.mark.parametrize("name", sorted(WORKLOADS.keys() - {"idle", "compile"}))
@pytest.mark.parametrize("text", ["", "Segmentation fault\n"])
def test_no_result_is_an_error_not_a_zero(name, text):
    with pytest.raises(SmiscopeError):
        values(name, output(text, text), **(RATE if name == "command" else {}))


def test_openssl_divides_by_the_window_not_by_its_own_clock():
    out = output(stderr="+DT:sha512:2:16384\n+R:1000:sha512:2.010000\n", elapsed_s=2.004)
    assert values("openssl", out) == {"throughput": 1000 * 16384 / 2.004}


def test_command_takes_the_last_match_and_scales_it():
    out = output("rate: 1\r\nrate: 2.5e3\r\n", "rate: 9\n")
    assert values("command", out, **RATE, metric="speed", scale=2) == {"speed": 5000, "elapsed": 2}
    assert values("command", output("", "rate: 9\n"), **RATE)["value"] == 9


@pytest.mark.parametrize("word", ["nan", "inf", "1,234", "fast"])
def test_command_refuses_what_is_not_a_number(word):
    with pytest.raises(SmiscopeError, match="not a number"):
        values("command", output(f"rate: {word}\n"), **RATE)


def test_frames_weighs_each_frame_by_its_time():
    assert values("frames", output(FRAMES)) == pytest.approx(
        {
            "frame_rate": 86,
            "time_below_30fps": 14.4,
            "time_below_60fps": 17.7,
            "frame_time_max": 110_000,
        }
    )


def test_http():
    assert values("http", output(AB, files=PERCENTILES), page_bytes=100) == {
        "requests": 250.5,
        "throughput": 25_050,
        "latency_p99": 2_500,
        "latency_max": 101_250,
        "failed_requests": 3,
    }
    with pytest.raises(SmiscopeError, match="errors, not the page"):
        values("http", output(AB + "Non-2xx responses: 501\n", files=PERCENTILES))


def test_audio_that_stopped_has_no_playing_time():
    played = "Playing raw data '/dev/zero'\nunderrun!!! (at least 3.1 ms long)\n"
    found = values("audio", output(stderr=played, files={"kernel-log.txt": "a\nb\n"}))
    assert found.pop("overtime") == 0
    assert found == {"elapsed": 2, "underruns": 1, "kernel_warnings": 2, "stopped": 0}
    found = values("audio", output(stderr=f"{played}aplay: write error: Input/output error\n"))
    assert (found["elapsed"], found["stopped"]) == (None, 1)


def test_mpi():
    assert values("mpi", output(MPI)) == {"rate": 320, "latency_max": 100_500}


def test_compute_uses_elapsed_time_not_cpu_time():
    yaml = "  bogo-ops-per-second-usr-sys-time: 100.0\n  bogo-ops-per-second-real-time: {}\n"
    assert values("compute", output(files={"stress-ng.yaml": yaml.format(90.5)})) == {"rate": 90.5}
    with pytest.raises(SmiscopeError):
        values("compute", output(files={"stress-ng.yaml": yaml.format(0.0)}))


@pytest.mark.parametrize(("rate", "warnings"), [(48, 1), (1500, 0)])
def test_compute_warns_when_its_count_is_too_coarse(rate, warnings):
    out = output(files={"stress-ng.yaml": f"bogo-ops-per-second-real-time: {rate}\n"})
    assert len(WORKLOADS["compute"](name="compute").parse(out).notices) == warnings


@pytest.mark.parametrize(("name", "text"), [("frames", FRAMES), ("mpi", MPI)])
def test_damaged_output_gives_the_same_figures_or_an_error(name, text):
    whole, generator = values(name, output(text)), random.Random(1)
    for _ in range(100):
        lines = [line for line in text.splitlines(keepends=True) if generator.random() < 0.85]
        damaged = "".join(lines)[: generator.randrange(len(text) - 12, len(text) + 1)]
        try:
            found = values(name, output(damaged))
        except SmiscopeError:
            continue
        assert found == whole
