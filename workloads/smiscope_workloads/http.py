# SPDX-License-Identifier: MIT
"""nginx serves one static page, at a fixed rate or flat out. The target asks; a peer serves."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from typing import Self

from pydantic import Field, model_validator

from smiscope_core.model import SECOND, Metric, Need, Notice, Reading, SmiscopeError, Unit
from smiscope_workloads.base import Job, Output, Site
from smiscope_workloads.deadlines import Deadline, sample_units
from smiscope_workloads.programs import (
    GCC,
    SCHEDULE_HEADER,
    build_from,
    positive_field,
    scheduled_reading,
)
from smiscope_workloads.servers import IPROUTE, Port, server_address, with_server
from smiscope_workloads.shell import between_lines, steps
from smiscope_workloads.sizes import Bytes, Timed

_MAX_REQUESTS = 20_000_000
"""ab keeps 32 bytes for each request, and stops early when it has made this many."""
_MIN_RATE_SHARE = 0.98
_UNITS: dict[str, Unit] = {"requests": "op/s", "throughput": "B/s", "failed_requests": "count"}

# Relative paths let the unprivileged workers read the page although $WORK is closed to them.
_CONFIG = """\
daemon off;
pid nginx.pid;
error_log stderr;
worker_processes auto;
events {{ worker_connections 2048; }}
http {{
    access_log off;
    sendfile on;
    keepalive_requests 1000000000;
    client_body_temp_path temp;
    fastcgi_temp_path temp;
    proxy_temp_path temp;
    scgi_temp_path temp;
    uwsgi_temp_path temp;
    server {{ listen {listen}; root www; }}
}}"""


class Http(Timed):
    uses_peers = True
    slides = True

    page_bytes: Bytes = 16_384
    connections: int = Field(default=4, ge=1, le=1_000, strict=True)
    port: Port = 12_880
    rate: float | None = Field(default=None, ge=1, le=500_000, strict=True)
    """This is in requests a second. Without it, ApacheBench asks again as each answer comes."""
    deadline: Deadline | None = None

    @model_validator(mode="after")
    def _check_rate(self) -> Self:
        if self.deadline and not self.rate:
            raise ValueError(
                "a deadline needs requests on a schedule, or a pause would delay only those in "
                "flight; add, say, rate = 200"
            )
        if (self.rate or 0) * (self.seconds or 0) > _MAX_REQUESTS:
            raise ValueError(f"that is over {_MAX_REQUESTS:,} requests in a trial; lower seconds")
        return self

    @property
    def period_ns(self) -> int | None:
        return round(SECOND / self.rate) if self.rate else None

    def units(self) -> Mapping[str, Unit]:
        if self.rate:
            return sample_units(self.deadline) | _UNITS
        return _UNITS | {"latency_p99": "us", "latency_max": "us"}

    def needs(self) -> tuple[Need, ...]:
        client = GCC if self.rate else Need("ab", debian="apache2-utils", fedora="httpd-tools")
        return (Need("nginx", debian="nginx-light", fedora="nginx"), client, IPROUTE)

    def job(self, site: Site) -> Job:
        seconds = self.seconds_at(site)
        if self.rate:
            client = self._on_schedule(site, seconds, self.rate)
        else:
            client = Job(self._ab(site, seconds), expected_s=seconds, warmup=self._ab(site, 1))
        return with_server(client, site, self.port, self._server)

    def _on_schedule(self, site: Site, seconds: int, rate: float) -> Job:
        address = shlex.quote(server_address(site))
        program = f'"$WORK/http-client/http" {address} {self.port} {self.connections} {rate}'
        build = build_from("http-client", "http.c", "gcc -O2 -o out/http http.c", SCHEDULE_HEADER)
        return Job(
            between_lines(f"{program} {round(seconds * rate)}", "begin", "end"),
            expected_s=seconds,
            builds=(build,),
            warmup=f"{program} {round(rate)}",
        )

    def _endpoint(self, address: str) -> str:
        return f"[{address}]:{self.port}" if ":" in address else f"{address}:{self.port}"

    def _server(self, address: str) -> str:
        config = _CONFIG.format(listen=self._endpoint(address))
        return steps(
            'umask 022; mkdir -p "$WORK/http/www"',
            'cd "$WORK/http"',
            f"head -c {self.page_bytes} /dev/zero >www/page",
            f"printf '%s\\n' {shlex.quote(config)} >nginx.conf",
            "exec nginx -p ./ -c nginx.conf",
        )

    def _ab(self, site: Site, seconds: int) -> str:
        url = shlex.quote(f"http://{self._endpoint(server_address(site))}/page")
        requests = min(seconds * self.by_size(site, 50_000, 500_000), _MAX_REQUESTS)
        # -t sets its own number of requests, so -n comes after it. -s outlasts the longest SMI.
        return (
            f"ab -q -k -s 120 -c {self.connections} -t {seconds} -n {requests} "
            f"-e percentiles.csv {url}"
        )

    def parse(self, output: Output) -> Reading:
        return self._parse_scheduled(output) if self.rate else self._parse_ab(output)

    def _parse_scheduled(self, output: Output) -> Reading:
        reading = scheduled_reading(output, self.deadline)
        count, answered = (positive_field(output.stdout, key) for key in ("samples", "answered"))
        scheduled_ns, elapsed_ns = (
            positive_field(output.stdout, key) for key in ("scheduled_ns", "elapsed_ns")
        )
        rate, failed = answered * SECOND / elapsed_ns, count - answered
        # The schedule sets both rates, so neither says how the server fares.
        metrics = (
            Metric("requests", rate, "op/s"),
            Metric("throughput", rate * self.page_bytes, "B/s"),
            Metric("failed_requests", failed, "count", "lower", misses=True, among=count),
        )
        notices = []
        if output.baseline and scheduled_ns < _MIN_RATE_SHARE * elapsed_ns:
            text = (
                f"{self.title} cannot hold {self.rate:g} requests a second even without SMIs, so "
                "its latencies are those of a growing queue."
            )
            notices.append(
                Notice(
                    "server-overloaded",
                    text,
                    "Lower `rate` below half of the baseline's `requests`.",
                )
            )
        if failed:
            text = f"{self.title} fell so far behind that it gave requests up."
            notices.append(
                Notice("requests-failed", f"{text} They count with the time that they had waited.")
            )
        return replace(reading, metrics=metrics, notices=tuple(notices))

    def _parse_ab(self, output: Output) -> Reading:
        report, percentiles = output.stdout, output.file("percentiles.csv")
        if "Non-2xx responses" in report:
            raise SmiscopeError("nginx answered with errors, not the page; see server.txt.")
        rate = _number(report, "Requests per second:")
        if rate == 0:
            raise SmiscopeError("ab completed no request. Lower page_bytes or raise seconds.")
        p99_us, max_us = (_number(percentiles, row) * 1e3 for row in ("99,", "100,"))
        p99 = Metric("latency_p99", p99_us, "us", "lower", latency=True, closed_loop=True)
        failed = _number(report, "Failed requests:")
        return Reading(
            (
                Metric("requests", rate, "op/s", "higher"),
                Metric("throughput", rate * self.page_bytes, "B/s", "higher"),
                p99,
                replace(p99, name="latency_max", value=max_us, statistic="max"),
                Metric("failed_requests", failed, "count", "lower", misses=True),
            )
        )


def _number(text: str, label: str) -> float:
    found = re.search(rf"^{label}\s*([0-9]+(?:\.[0-9]+)?)", text, re.MULTILINE)
    if not found:
        raise SmiscopeError(
            f"ab wrote no line {label!r}. If it completed under two requests, raise seconds."
        )
    return float(found[1])
