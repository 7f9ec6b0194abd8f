"""The types of the job file's values: how each is read, and what the JSON Schema says of it."""

from collections.abc import Callable, Sequence
from typing import Annotated, get_args

from pydantic import AfterValidator, BeforeValidator, PlainValidator, WithJsonSchema

from runner.devices.choice import DeviceOption, parse_device_list
from runner.job import limits, remote, values
from runner.job.document import Null
from runner.job.mistakes import quote
from runner.job.model import Cloud, EngineName, Precision
from runner.job.settings import AUTOCAST_TYPES, SETTINGS, Setting, setting_name

_SCALAR = ["string", "number", "boolean"]


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("expected one value; if it is text with [, { or a colon, quote it")
    if isinstance(value, Null) and not value:
        raise ValueError("the value is missing; write '' for empty text")
    return str(value)


def _setting(parse: Callable[[str], object]) -> PlainValidator:
    """Makes a validator for a setting, which is the same in every case and so takes no ${name}."""

    return PlainValidator(lambda value: parse(_setting_text(value)))


def _setting_text(value: object) -> str:
    text = _text(value).strip()
    if "${" in text:
        raise ValueError("${name} is filled in only in command, params, env and settings")
    if not text:
        raise ValueError("the value is empty")
    return text


def _schema(*types: str, **keywords: object) -> WithJsonSchema:
    return WithJsonSchema({"type": list(types), **keywords})


def _choice_schema(choices: Sequence[str]) -> WithJsonSchema:
    words = ("".join(f"[{c}{c.upper()}]" for c in word) for word in choices)
    return _schema("string", pattern=f"^({'|'.join(words)})$", examples=list(choices))


def _command(value: object) -> list[str]:
    if isinstance(value, dict):
        raise ValueError("expected a line or a list; if the line holds a colon, quote it")
    items = value if isinstance(value, list) else values.split_command(_text(value))
    words = [_text(item) for item in items]
    if not words or not words[0].strip():
        raise ValueError("it is empty: write the program to run, such as `python train.py`")
    return words


def _device(value: object) -> object:
    if isinstance(value, list):
        return parse_device_list([_setting_text(item) for item in value])
    return values.device(_setting_text(value))


def _axis(choices: list[str]) -> list[str]:
    if not choices:
        raise ValueError("list at least one value")
    seen = set()
    for value in choices:
        if value in seen:
            raise ValueError(f"{quote(value)} is listed twice")
        seen.add(value)
    return choices


def _requirements(value: object) -> str | list[str]:
    return [_text(item) for item in value] if isinstance(value, list) else _text(value)


def _environment(text: str) -> str:
    return text.lower() if text.lower() in ("auto", "none") else text


def _refuse_variables(value: object) -> object:
    """Other tools keep variables under `environment`, as a mapping, a list or NAME=value."""
    if isinstance(value, dict | list) or "=" in str(value):
        raise ValueError("it names the file that lists the job's packages; did you mean 'env'?")
    return value


def _epoch_pattern(value: object) -> str:
    # Spaces count in a pattern; the newline that ends a `|` block does not.
    return values.epoch_pattern(_text(value).rstrip("\n"))


def _env_value(value: object) -> str | None:
    return None if isinstance(value, Null) else _text(value)


def _settings_schema() -> WithJsonSchema:
    def of(setting: Setting) -> dict[str, object]:
        if setting.kind == "count":
            return {"type": ["integer", "string", "null"], "minimum": setting.minimum}
        types = AUTOCAST_TYPES if setting.kind == "autocast" else ()
        return {"type": ["boolean", "string", "null"], "examples": [True, False, *types]}

    keys = {name: {"description": each.description} | of(each) for name, each in SETTINGS.items()}
    return _schema("object", properties=keys, additionalProperties=False)


_ENGINES, _PRECISIONS = get_args(EngineName), get_args(Precision)
_COUNT = _schema("integer", "string", minimum=1, pattern="^[0-9]+$")
_LINE_OR_LIST = _schema("string", "array", items={"type": [*_SCALAR, "null"]})

Text = Annotated[str, PlainValidator(_text), _schema(*_SCALAR, "null")]
Name = Annotated[str, _setting(values.name), _schema(*_SCALAR)]
ParamName = Annotated[str, AfterValidator(values.param_name)]
EnvName = Annotated[str, AfterValidator(values.env_name)]
EnvValue = Annotated[str | None, PlainValidator(_env_value), _schema(*_SCALAR, "null")]
# The values stay text here, since they may hold ${name}.
Settings = Annotated[
    dict[Annotated[str, AfterValidator(setting_name)], EnvValue], _settings_schema()
]
TargetName = Annotated[str, AfterValidator(values.name)]
PathText = Annotated[str, _setting(str), _schema("string", "number")]
Axis = Annotated[list[Text], AfterValidator(_axis)]
Command = Annotated[list[str], PlainValidator(_command), _LINE_OR_LIST]
Requirements = Annotated[str | list[str], PlainValidator(_requirements), _LINE_OR_LIST]
Environment = Annotated[
    str,
    _setting(_environment),
    BeforeValidator(_refuse_variables),
    _schema("string", examples=["auto", "none", "requirements.txt", "uv.lock", "Dockerfile"]),
]
Outputs = Annotated[
    tuple[Annotated[str, _setting(values.inside_folder)], ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    _LINE_OR_LIST,
]
Boolean = Annotated[bool, _setting(values.boolean), _schema("boolean", "string")]
Cores = Annotated[int, _setting(lambda text: values.whole_number(text, 1, 4096)), _COUNT]
TotalSteps = Annotated[int, _setting(values.total_steps), _COUNT]
Repeats = Annotated[
    int | str,
    _setting(values.repeats),
    _schema(
        "integer", "string", minimum=1, examples=["auto"], pattern="^([0-9]+|[Aa][Uu][Tt][Oo])$"
    ),
]
Seed = Annotated[
    int,
    _setting(lambda text: values.whole_number(text, 0, 2**31 - 1, ", or null")),
    _schema("integer", "string", minimum=0, pattern="^[0-9]+$"),
]
Warmup = Annotated[
    int | None, _setting(values.warmup), _schema("integer", "string", minimum=0, examples=["auto"])
]
Device = Annotated[
    DeviceOption,
    PlainValidator(_device),
    _schema(
        "string",
        "integer",
        "array",
        minimum=-1,
        items={"type": ["string", "integer"]},
        examples=["cpu", "auto", "gpu", 0, [0, 1], "all"],
    ),
]
GpuCount = Annotated[int, _setting(lambda text: values.whole_number(text, 1, 1024)), _COUNT]
Engine = Annotated[
    EngineName, _setting(lambda text: values.choice(text, _ENGINES)), _choice_schema(_ENGINES)
]
PrecisionName = Annotated[
    Precision, _setting(lambda text: values.choice(text, _PRECISIONS)), _choice_schema(_PRECISIONS)
]
Duration = Annotated[float, _setting(values.duration_seconds), _schema("string", "number")]
Memory = Annotated[int, _setting(values.memory_bytes), _schema("string", "integer")]
Price = Annotated[float, _setting(values.price), _schema("number", "string", minimum=0)]
Image = Annotated[str, _setting(values.image), _schema("string")]
Host = Annotated[str, _setting(remote.host), _schema("string", examples=["ssh://user@vm"])]
RentedCloud = Annotated[
    Cloud,
    PlainValidator(remote.cloud),
    _schema(
        "object",
        properties={
            "max_hours": {
                "description": "The VM ends after this long. Default: 1.",
                "type": ["number", "string", "null"],
                "exclusiveMinimum": 0,
                "maximum": limits.MAX_CLOUD_HOURS,
            },
            "autostop": False,
        },
        examples=[{"accelerators": "T4", "infra": "aws", "max_hours": 1}],
    ),
]
Python = Annotated[str, _setting(values.python), _schema("string", "number")]
EpochPattern = Annotated[str, PlainValidator(_epoch_pattern), _schema("string")]
