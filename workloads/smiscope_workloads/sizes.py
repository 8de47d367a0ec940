# SPDX-License-Identifier: MIT
"""Several workloads share these plan keys, above all for how much work they do."""

from typing import Annotated, ClassVar, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field

from smiscope_core.model.load import Lower
from smiscope_workloads.base import Site, Workload

T = TypeVar("T")

Seconds = Annotated[int, Field(ge=1, le=86_400, strict=True)]
Bytes = Annotated[int, Field(ge=1, le=2**30, strict=True)]


def _parse_workers(written: object) -> object:
    if isinstance(written, str) and written.strip().lower() == "all":
        return "all"
    if type(written) is not int or not 1 <= written <= 4_096:
        raise ValueError('write a number from 1 to 4096, or "all" for one on each CPU')
    return written


Workers = Annotated[int | Literal["all"], BeforeValidator(_parse_workers)]


def _check_path(path: str) -> str:
    if not path.startswith("/") or not path.isprintable():
        raise ValueError("write the full path on the target, starting with /")
    return path


FullPath = Annotated[str, AfterValidator(_check_path)]


class Sized(Workload):
    """This workload has a small size for the emulator and a full size for hardware."""

    size: Annotated[Literal["small", "full"], Lower] | None = None

    def by_size(self, site: Site, small: T, full: T) -> T:
        is_small = site.small if self.size is None else self.size == "small"
        return small if is_small else full


class Timed(Sized):
    """This workload runs for a set time."""

    default_seconds: ClassVar[tuple[int, int]] = (2, 30)
    """These are the lengths at the small size and at the full size."""

    seconds: Seconds | None = None

    def seconds_at(self, site: Site) -> int:
        small, full = self.default_seconds
        if self.uses_peers and site.peers:
            small *= 2  # On a slow link a trial overruns, and would catch an odd pause more.
        return self.seconds or self.by_size(site, small, full)
