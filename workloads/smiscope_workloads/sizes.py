# SPDX-License-Identifier: MIT
"""The plan keys that say how much work a workload does."""

from typing import Annotated, ClassVar, Literal, TypeVar

from pydantic import Field

from smiscope.model.settings import Lower
from smiscope_workloads.base import Site, Workload

T = TypeVar("T")

Seconds = Annotated[int, Field(ge=1, le=86_400, strict=True)]


class Sized(Workload):
    """A workload with a small size for the emulator and a full size for hardware."""

    size: Annotated[Literal["small", "full"], Lower] | None = None

    def by_size(self, site: Site, small: T, full: T) -> T:
        is_small = site.small if self.size is None else self.size == "small"
        return small if is_small else full


class Timed(Sized):
    """A workload that runs for a set time."""

    default_seconds: ClassVar[tuple[int, int]] = (2, 30)
    """Small and full."""

    seconds: Seconds | None = None

    def seconds_at(self, site: Site) -> int:
        return self.seconds or self.by_size(site, *self.default_seconds)
