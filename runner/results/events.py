"""What the probe reports from one run. What it could not measure is None, never 0."""

from typing import Annotated, Literal

from pydantic import Field

from runner.results.record import Amount, Count, Record, Seconds


class _Event(Record):
    seq: Count | None = None
    """Counts from 0 within a run."""
    t: Seconds | None = None
    """When it was recorded, in seconds since the job's process started."""


class SlowLayer(Record):
    layer: str
    reason: str


class Model(_Event):
    """Describes a model once, before the first FitEnd that names it."""

    type: Literal["model"] = "model"
    key: str
    """Equal, in any run, for models with the same layers and the same trainable weights."""
    parameters: Count | None = None
    trainable_parameters: Count | None = None
    rnn_without_cudnn: tuple[SlowLayer, ...] = ()


class FitBegin(_Event):
    type: Literal["fit-begin"] = "fit-begin"
    fit: Count
    """Counts from 0 over all processes of the run."""
    planned_epochs: Count | None = None
    planned_steps: Count | None = None
    """For each epoch."""
    batch_size: Count | None = None


class FitEnd(_Event):
    type: Literal["fit-end"] = "fit-end"
    fit: Count
    seconds: Seconds
    """The whole call."""
    model: str | None = None
    """A Model's key. Known only now, since the first step may be what builds the model."""


class Epoch(_Event):
    """`seconds` holds the wait, the steps, validation and the script's own callbacks."""

    type: Literal["epoch"] = "epoch"
    seconds: Seconds
    fit: Count | None = None
    """None for a custom loop, `epoch_pattern`, or a log that shows no `fit` calls."""
    loop: str | None = None
    """Where a custom loop is in the code, which tells one loop of a job from another."""
    loop_pass: Count | None = None
    """Counts the times that any custom loop began, as for each fold."""
    includes_startup: bool | None = None
    """The first epoch of `epoch_pattern`, when it was timed from the job's start."""
    planned_epochs: Count | None = None
    """Of a custom loop over something with a length."""
    steps: Count | None = None
    loss: float | None = None
    """Stored as "NaN", "Infinity" or "-Infinity" when it is not finite."""
    metrics: dict[str, float] = Field(default_factory=dict)
    wait_seconds: Seconds | None = None
    """Idle before the first batch, and around validation; in neither one's seconds."""
    step_seconds: Seconds | None = None
    """All training steps together."""
    first_step_seconds: Seconds | None = None
    median_step_seconds: Seconds | None = None
    validation_seconds: Seconds | None = None
    validation_steps: Count | None = None
    callback_seconds: Seconds | None = None
    """In `on_epoch_end` callbacks, such as a checkpoint."""
    gap_seconds: Seconds | None = None
    """Since the fit's previous epoch, so not part of `seconds`. Keras 2 stalls here."""
    cpu_seconds: Seconds | None = None
    rss_bytes: Count | None = None
    traces: Count | None = None
    """How often the training step was traced or compiled in this epoch."""
    resolution_seconds: Seconds | None = None
    """Of an imported time that was rounded when it was printed."""


class Phase(_Event):
    """A name may come several times in a run; its times add up."""

    type: Literal["phase"] = "phase"
    name: str
    seconds: Seconds
    disk_read_bytes: Count | None = None


class Device(_Event):
    """Where trained weights lived, seen from inside the process. Repeated when it changes."""

    type: Literal["device"] = "device"
    kind: Literal["cpu", "gpu"]
    uuid: str | None = None
    name: str | None = None
    peak_memory_bytes: Count | None = None


class Settings(_Event):
    """What the framework resolved. Repeated when it changes."""

    type: Literal["settings"] = "settings"
    backend: str | None = None
    xla: bool | None = None
    tf32: bool | None = None
    """Whether it was in effect: allowed, and on a GPU that has it."""
    dtype_policy: str | None = None
    threads: Count | None = None
    versions: dict[str, str] = Field(default_factory=dict)


class Diagnosis(_Event):
    """From the untimed run of `--diagnose`: one step with real input, and with a held batch."""

    type: Literal["diagnosis"] = "diagnosis"
    fit: Count | None = None
    input_kind: str | None = None
    real_step_seconds: Seconds | None = None
    held_step_seconds: Seconds | None = None
    declined: str | None = None
    """Why it could not be measured."""


class Refusal(_Event):
    """The probe stopped the job before it trained."""

    type: Literal["refusal"] = "refusal"
    cause: str
    remedy: str | None = None


class Stretch(Record):
    """Steps that were timed from the start of an epoch, or of its validation."""

    laps: tuple[tuple[Seconds, Annotated[Count, Field(gt=0)]], ...] = Field(min_length=1)
    """Seconds and steps. The first lap is the first step, with the wait before it."""
    lead: Count
    """The laps that come before the steady ones."""
    steps: Count
    """Of the whole epoch, or validation."""
    first: bool
    """The fit's first, which pays for tracing and compiling."""


class Stalls(Record):
    """How often TensorFlow stalled when the probe dropped small tf.data iterators."""

    trials: Annotated[Count, Field(gt=0)]
    stalled: Count
    training: bool
    validation: bool
    """Whether the job drops such an iterator after each, too seldom timed to tell how often."""
    arrays: bool = False
    """Whether its input is arrays, of which Keras makes the dataset."""


class Stop(_Event):
    """`--quick` ended the job inside a fit or a loop, which therefore has no FitEnd."""

    type: Literal["stop"] = "stop"
    fit: Count | None = None
    loop: str | None = None
    loop_pass: Count | None = None
    model: str | None = None
    seconds: Seconds | None = None
    """Of the `fit` call, to the end of its last whole epoch."""
    abridged_seconds: Seconds = 0
    """Since then, in epochs that were cut short. Those have no event."""
    epochs_left: Count
    """After the whole ones."""
    steady_epochs: Count = 0
    """How many of the last whole epochs give the pace. With none, `stretches` do."""
    stretches: tuple[Stretch, ...] = ()
    validation: Stretch | None = None
    validations_left: Count = 0
    input_seconds: Seconds | None = None
    """What a PyDataset does between two epochs."""
    stalls: Stalls | None = None
    caveats: tuple[str, ...] = ()
    """As docs/quick.md lists them."""


class Unstopped(_Event):
    """Why `--quick` lets a fit or a loop go on."""

    type: Literal["unstopped"] = "unstopped"
    reason: str
    for_now: bool = False
    """It will be stopped later, if it lasts."""


class GpuUsage(Record):
    """Of the whole card, as the driver reports it."""

    utilisation_percent: Amount | None = None
    """The mean while epochs ran, or over the run if it had none."""
    utilisation_before_percent: Amount | None = None
    """Before the job started, so other people's work."""
    memory_before_bytes: Count | None = None
    peak_memory_bytes: Count | None = None
    power_watts: Amount | None = None
    energy_joules: Amount | None = None
    lost: str | None = None
    """The driver's error, if the card stopped answering."""


class Usage(_Event):
    """Of the job's whole process tree."""

    type: Literal["usage"] = "usage"
    cpu_seconds: Seconds | None = None
    other_cpu_seconds: Seconds | None = None
    """What others used, or the hypervisor stole, of the job's cores while it ran."""
    peak_memory_bytes: Count | None = None
    disk_read_bytes: Count | None = None
    gpu: GpuUsage | None = None


class Exit(_Event):
    """The last event of a run."""

    type: Literal["exit"] = "exit"
    wall_seconds: Seconds | None = None
    code: int | None = None
    """Minus the signal's number, if one ended the job."""
    stopped: Literal["timeout", "out-of-memory", "interrupted"] | None = None
    """Why the probe ended the job, or saw the kernel end it."""
    cache_grew: bool = False
    """The job downloaded into Keras's cache, or had GPU kernels compiled."""
    discarded: dict[str, Count] = Field(default_factory=dict)
    """Sizes of large files that the job wrote and `outputs` does not name."""
    unmatched_outputs: tuple[str, ...] = ()


Event = Annotated[
    Model
    | FitBegin
    | FitEnd
    | Epoch
    | Phase
    | Device
    | Settings
    | Diagnosis
    | Refusal
    | Stop
    | Unstopped
    | Usage
    | Exit,
    Field(discriminator="type"),
]
