# SPDX-License-Identifier: MIT
"""Measures TCP and UDP streams, or requests and responses. The target sends to a peer."""

import shlex
from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import model_validator

from smiscope_core.model import Need, Reading, Unit
from smiscope_core.model.load import Lower
from smiscope_workloads.base import Job, Output, Site
from smiscope_workloads.parsers import netperf
from smiscope_workloads.servers import IPROUTE, Port, server_address, with_server
from smiscope_workloads.sizes import Bytes, Timed

_MAX_DATAGRAM_BYTES = 65_507
_USUAL_BYTES = {"tcp_stream": 16_384, "udp_stream": 1_472, "tcp_rr": 1, "udp_rr": 1}
_COMMON = "PROTOCOL,DIRECTION,ELAPSED_TIME,THROUGHPUT,THROUGHPUT_UNITS,LOCAL_TRANSPORT_RETRANS"
_STREAM = "LOCAL_SEND_THROUGHPUT,REMOTE_RECV_THROUGHPUT,LOCAL_BYTES_SENT,REMOTE_BYTES_RECVD"
_LATENCY = "MEAN_LATENCY,P99_LATENCY,MAX_LATENCY"
_STREAM_UNITS: dict[str, Unit] = {"throughput": "bit/s", "send_throughput": "bit/s"}
_REQUEST_UNITS: dict[str, Unit] = {
    "transaction_rate": "op/s",
    **{f"latency_{figure}": "us" for figure in ("mean", "p99", "max")},
}


class Netperf(Timed):
    uses_peers = True
    default_seconds = (2, 60)

    test: Annotated[Literal["tcp_stream", "udp_stream", "tcp_rr", "udp_rr"], Lower] = "tcp_stream"
    message_bytes: Bytes | None = None
    port: Port = 12_866

    @model_validator(mode="after")
    def _check_message(self) -> Self:
        if self.test.startswith("udp") and (self.message_bytes or 0) > _MAX_DATAGRAM_BYTES:
            raise ValueError(
                f"a UDP message holds {_MAX_DATAGRAM_BYTES} bytes; lower message_bytes"
            )
        return self

    def units(self) -> Mapping[str, Unit]:
        units = dict(_STREAM_UNITS if self.test.endswith("stream") else _REQUEST_UNITS)
        if self.test.startswith("tcp"):
            units["retransmissions"] = "count"
        if self.test == "udp_stream":
            units["loss"] = "%"
        return units

    def needs(self) -> tuple[Need, ...]:
        return (
            Need("netperf", debian="netperf", fedora="netperf"),
            Need("netserver", debian="netperf", fedora="netperf"),
            IPROUTE,
        )

    def job(self, site: Site) -> Job:
        seconds = self.seconds_at(site)
        client = Job(self._client(site, seconds), expected_s=seconds, warmup=self._client(site, 1))
        return with_server(client, site, self.port, self._server)

    def _server(self, address: str) -> str:
        return f"exec netserver -D -N -L {shlex.quote(address)} -p {self.port}"

    def _client(self, site: Site, seconds: int) -> str:
        size = self.message_bytes or _USUAL_BYTES[self.test]
        host = shlex.quote(server_address(site))
        if self.test.endswith("stream"):
            timing, options = "", f"-m {size} -k {_COMMON},{_STREAM}"
        else:
            timing, options = "-j ", f"-r {size},{size} -k {_COMMON},{_LATENCY}"
        # The second -H binds the server's data socket; -R 1 lets UDP cross a router.
        return (
            f"netperf -H {host} -p {self.port} -l {seconds} {timing}-t {self.test.upper()} "
            f"-- -H {host} -R 1 {options}"
        )

    def parse(self, output: Output) -> Reading:
        return netperf.parse(output.stdout)
