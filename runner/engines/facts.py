"""Asks the probe about the machine and the interpreter that a job will run on."""

from pydantic import BaseModel, Field, ValidationError

from runner.engines.base import Engine, Placement
from runner.errors import NotReadyError


class Facts(BaseModel):
    """The parts of the probe's answer to `facts` that the runner uses."""

    machine_id: str | None = None
    machine_type: str | None = None
    cpu_model: str | None = None
    machine_cores: int | None = None
    machine_memory_bytes: int | None = None
    allowed_cores: list[int] | None = None
    free_disk_bytes: int | None = None
    can_isolate_network: bool | None = None
    interpreter: str | None = None
    environment_id: str | None = None
    versions: dict[str, str | None] = Field(default_factory=dict)

    @property
    def installed(self) -> dict[str, str]:
        return {name: version for name, version in self.versions.items() if version}


def read_facts(engine: Engine, placement: Placement) -> Facts:
    answer = engine.ask(placement, "facts")
    try:
        return Facts.model_validate_json(last_lines(answer.stdout, 1))
    except ValidationError:
        where = f" in {placement.image}" if placement.image else ""
        reason = last_lines(answer.stderr, 1) or f"exit code {answer.code}"
        raise NotReadyError(
            f"{placement.python} does not run{where}: {reason}",
            "The probe that times a job needs Python 3.6 or later.",
        ) from None


def last_lines(text: str, count: int) -> str:
    return "\n".join(text.strip().split("\n")[-count:])
