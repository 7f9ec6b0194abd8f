"""The base class of every stored record, and the ranges of its numbers."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

# The limits are far above any real value. They refuse damage that would overflow a calculation.
Seconds = Annotated[float, Field(ge=0, lt=1e12)]
Amount = Annotated[float, Field(ge=0, lt=1e30)]
Count = Annotated[int, Field(ge=0, lt=2**63)]


class Record(BaseModel):
    """A stored record. It ignores unknown keys, so a new optional key needs no new version."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings", defer_build=True)
