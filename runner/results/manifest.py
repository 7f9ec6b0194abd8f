"""comparison.json: what was to be run. It is written once, before the first run."""

from typing import Literal

from pydantic import Field, JsonValue

from runner.results.record import Amount, Count, Record, Seconds

FORMAT_VERSION = 1
PILOT_RUNS = 3
"""The number of runs from which `repeats: auto` decides how many more it needs."""

SettingValue = bool | int | str
"""A value of the job key `settings`."""


class StoredTarget(Record):
    device: str | None = None
    """The device asked for, such as `cpu`, `auto`, `1`, `0,1` or `2gpus`. None for an import."""
    engine: str | None = None
    host: str | None = None
    cloud: dict[str, JsonValue] | None = None
    max_hours: Amount | None = None
    image: str | None = None
    python: str | None = None
    requirements: tuple[str, ...] = ()
    environment: str | None = None
    ref: str | None = None
    commit: str | None = None
    cpus: Count | None = None
    memory_bytes: Count | None = None
    network: bool | None = None
    precision: str | None = None
    xla: bool | None = None
    total_steps: Count | None = None
    settings: dict[str, SettingValue] = Field(default_factory=dict)
    price_per_hour: Amount | None = None
    currency: str | None = None
    """The sign or code that was typed with the price, such as `$` or `EUR`."""


class StoredLaunch(Record):
    command: tuple[str, ...] = ()
    params: dict[str, str] = Field(default_factory=dict)
    env: tuple[str, ...] = ()
    """The names of the environment variables, without their values."""
    settings: dict[str, SettingValue] = Field(default_factory=dict)
    """The settings that params decide. The target holds the others."""


class StoredCase(Record):
    """One point of the sweep. Its values are text, as they were typed."""

    sweep: dict[str, str] = Field(default_factory=dict)
    params: dict[str, str] = Field(default_factory=dict)
    launches: dict[str, StoredLaunch] = Field(default_factory=dict)


class StoredOverrides(Record):
    """What the command line changed in the job file, so that `resume` can load it again."""

    command: tuple[str, ...] = ()
    refs: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    params: dict[str, str] = Field(default_factory=dict)
    repeats: Count | Literal["auto"] | None = None
    quick: bool = False
    total_steps: Count | None = None
    engine: str | None = None
    host: str | None = None
    baseline: str | None = None
    prices: dict[str, Amount] = Field(default_factory=dict)


class InputDigests(Record):
    """Shows `resume` whether `env` or `data` has changed."""

    key_name: str = Field(pattern=r"^[0-9a-f]+$")
    """Names a random key in the user's cache folder. Without the key, `env` tells nothing."""
    env: dict[str, tuple[str, str]] = Field(default_factory=dict)
    """For each variable, an HMAC of its value without any credential, and one of all of it."""
    settings: str | None = None
    """A short, salted hash of the variables that hold no secret, for use where the key is gone."""
    data: dict[str, str] = Field(default_factory=dict)


class Manifest(Record):
    format_version: int = FORMAT_VERSION
    runner_version: str
    created: str
    """The time of creation in ISO 8601, with the offset from UTC."""
    invocation: tuple[str, ...] = ()
    """The command that repeats this comparison."""
    imported: bool = False
    import_warnings: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """What was doubtful or left out in the sources of each target."""
    job: str
    source: str | None = None
    overrides: StoredOverrides | None = None
    diagnose: bool = False
    code_hash: str | None = None
    env_digest: str | None = None
    """The first release's hash of `env`, without the variables whose names suggest a secret."""
    inputs: InputDigests | None = None
    baseline: str
    repeats: Count | None = None
    auto_repeats: bool = False
    """If true, `repeats` is the size of the pilot, and the journal holds the final number."""
    quick: bool = False
    warmup: Count | None = None
    """The number of warm-up epochs, or None for `auto`."""
    seed: int | None = None
    timeout_seconds: Seconds | None = None
    epoch_pattern: str | None = None
    data: dict[str, str] = Field(default_factory=dict)
    outputs: tuple[str, ...] = ()
    targets: dict[str, StoredTarget] = Field(min_length=1)
    cases: tuple[StoredCase, ...] = Field(min_length=1)
