# SPDX-License-Identifier: MIT
"""Defines the options of each kind of run that has no plan. They are the manifest's `plan`."""

from typing import Annotated, Any, ClassVar, Self, cast

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, ValidationError

from smiscope_core.model.errors import SmiscopeError
from smiscope_core.model.load import Mix, Replay
from smiscope_core.model.records import Manifest
from smiscope_core.model.times import format_time, parse_time


def _parse_replay(keys: Any) -> Any:
    if not isinstance(keys, dict):
        return keys
    kind = Mix if "sources" in keys else Replay
    return kind.model_validate({k: keys[k] for k in kind.model_fields if keys.get(k) is not None})


_Ns = Annotated[
    int,
    BeforeValidator(lambda time: time if isinstance(time, int) else parse_time(time)),
    PlainSerializer(format_time, return_type=str),
]


def _dump_replay(load: Replay) -> dict[str, Any]:
    return load.model_dump(mode="json", exclude=None if load.is_sham else {"imitates"})


_Replay = Annotated[
    Replay,
    BeforeValidator(_parse_replay),
    PlainSerializer(_dump_replay),
]


class _Options(BaseModel):
    model_config = ConfigDict(frozen=True, populate_by_name=True)

    kind: ClassVar[str]
    stored_if_given: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        """Returns the run's options. A run of another kind has only the defaults."""
        if manifest.kind != cls.kind:
            return cast(Self, cls.model_construct())
        try:
            return cls.model_validate(manifest.plan)
        except ValidationError as error:
            raise SmiscopeError(
                f"The run {manifest.name} has a damaged manifest.json. {error}"
            ) from None

    def stored(self) -> dict[str, Any]:
        """Returns the options as the manifest keeps them."""
        return {
            key: value
            for key, value in self.model_dump(
                mode="json", by_alias=True, exclude_unset=True
            ).items()
            if key not in self.stored_if_given or not (value is None or value is False)
        }


class DetectOptions(_Options):
    kind = "detect"
    stored_if_given = (
        "without_module",
        "max_rate",
        "during",
        "no_causes",
        "replay",
        "passive",
        "sample",
    )

    duration_ns: _Ns | None = Field(default=None, alias="duration")
    limit_ns: _Ns = Field(alias="limit")
    window_ns: _Ns | None = Field(default=None, alias="window")
    threshold_ns: _Ns | None = Field(default=None, alias="threshold")
    cpus: str | None = None
    count_only: bool = False
    passive: bool = False
    sample_ns: _Ns | None = Field(default=None, alias="sample")
    inject: str | None = None
    """This is the load's `consent_text`, which begins with its generator."""
    without_module: bool = False
    max_rate: float | None = None
    during: str | None = None
    no_causes: bool = False
    replay: _Replay | None = None
    """This is the injected load, if it played a trace."""

    @property
    def generator(self) -> str | None:
        """Returns the name of the generator that `inject` begins with."""
        return self.inject and self.inject.partition(" ")[0].removeprefix("generator=")

    @property
    def injects_stalls(self) -> bool:
        return self.generator == "stall"


class ScanOptions(_Options):
    kind = "scan"

    target: str
    codes: tuple[str, ...]
    repeats: int


class RimmOptions(_Options):
    """These are the options of `rimm check`; `rimm bench` has none."""

    kind = "rimm"

    bin_ns: _Ns = Field(alias="bin")
    period_ns: _Ns | None = Field(default=None, alias="period")
    during: str | None = None
    watch_ns: _Ns | None = Field(default=None, alias="watch")
    checks: tuple[dict[str, Any], ...] = ()
    triggers: tuple[dict[str, Any], ...] = ()


class ImportOptions(_Options):
    kind = "import"
    stored_if_given = ("latency", "limit_ns")

    files: tuple[str, ...] = ()
    """These are the names of the trials' files, in order."""
    latency: dict[str, Any] | None = None
    """This tells how to read a plain column of latencies."""
    limit_ns: int | None = None
