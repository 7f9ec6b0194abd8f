"""What the probe reports from one run. What it could not measure is None, never 0."""

from typing import Annotated, Literal

from pydantic import Field

from runner.results.record import Amount, Count, Record, Seconds


class _Event(Record):
    seq: Count | None = None
    """Events are numbered from 0 within a run."""
    t: Seconds | None = None
    """The time of recording, in seconds since the job's process started."""


class _Timing(_Event):
    """An event that each rank of a distributed training sends for itself."""

    rank: Count | None = None
    ranks: Count | None = None
    """The number of processes that share the training. Both are None if there is only one."""
    group: str | None = None
    """Equal for the ranks of one launch. The n-th training of each rank is the same training."""


class SlowLayer(Record):
    layer: str
    reason: str


class Model(_Event):
    """Describes a model once, before the first FitEnd that names it."""

    type: Literal["model"] = "model"
    key: str
    """Models with the same layers and trainable weights have the same key, in any run."""
    parameters: Count | None = None
    trainable_parameters: Count | None = None
    rnn_without_cudnn: tuple[SlowLayer, ...] = ()


class FitBegin(_Timing):
    type: Literal["fit-begin"] = "fit-begin"
    fit: Count
    """Fits are numbered from 0, over all processes of the run."""
    planned_epochs: Count | None = None
    planned_steps: Count | None = None
    """The number of steps that each epoch is to have."""
    batch_size: Count | None = None
    planned_total_steps: Count | None = None
    """The number of steps in the whole fit, where a trainer states it."""
    input_kind: str | None = None
    """What an inferred fit waits for: `DataLoader`, `tf.data`, or `host code` between its steps."""
    inferred: bool | None = None
    """True if the probe found this training from its steps, in an unedited loop or a trainer.

    Where the script marks its own epochs, or `epoch_pattern` does, such a fit gives only steps.
    """


class FitEnd(_Timing):
    type: Literal["fit-end"] = "fit-end"
    fit: Count
    seconds: Seconds
    """The duration of the whole `fit` call."""
    model: str | None = None
    """The key of a Model. FitBegin cannot give it, since the first step may build the model."""
    loss: float | None = None
    """The mean loss of the last 20 steps of an inferred fit."""
    validation_seconds: Seconds | None = None
    """All validation in an inferred fit, whether or not it belongs to an epoch."""
    resolution_seconds: Seconds | None = None
    """The step to which an imported log rounded `seconds`."""
    epochs: Amount | None = None
    """The epochs in a fit whose imported log times none of them. It may be a fraction."""


class Steps(_Timing):
    """A window of consecutive steps, timed until the device had done them. It is not an epoch.

    Each step of a fit is in one window. No window crosses an epoch's end or holds a validation.
    """

    type: Literal["steps"] = "steps"
    fit: Count
    seconds: Seconds
    steps: Annotated[Count, Field(gt=0)]
    samples: Count | None = None
    """The samples that this rank trained on. A loader that reads ahead moves some to the window
    before, so only a sum over many windows is exact."""
    loss: float | None = None
    """The mean over the window's steps."""
    input_wait_seconds: Seconds | None = None
    """The part of `seconds` in which the device had no step to run, as it waited for a batch."""
    approximate: bool | None = None
    """True if an edge of the window was not seen exactly. It then says nothing about the pace."""
    traces: Count | None = None
    """The number of times that the step was traced or compiled in this window."""
    cpu_seconds: Seconds | None = None
    rss_bytes: Count | None = None


class SeenBatch(Record):
    """How much of a batch was new to its fit. The tuples have an entry for each of its arrays."""

    rows: Count
    """The number of samples that were looked at."""
    new_rows: tuple[Count, ...]
    is_new: tuple[bool, ...]
    """False if an earlier batch had the same rows in the same order."""


class Curve(_Event):
    """Some of a fit's first steps, in a run that asked for them. Only rank 0 sends it."""

    type: Literal["curve"] = "curve"
    fit: Count
    losses: tuple[tuple[Count, float], ...] = ()
    """Each is a step's number in the fit, from 1, and the mean loss since the entry before it."""
    as_logged: bool = False
    """True if each loss is instead what a model's own `train_step` logged at that step."""
    batches: tuple[SeenBatch, ...] = ()


class Untimed(_Event):
    """The job trains, but the probe cannot tell what its steps are."""

    type: Literal["untimed"] = "untimed"
    reason: str
    fit: Count | None = None
    """A fit whose events so far miss some of its steps, and so must not be used."""


class Epoch(_Timing):
    """One epoch. `seconds` includes the idle wait, steps, validation and the script's callbacks."""

    type: Literal["epoch"] = "epoch"
    seconds: Seconds
    fit: Count | None = None
    """The fit's number. It is None for a custom loop, `epoch_pattern`, or a log without fits."""
    loop: str | None = None
    """The place of a custom loop in the code, which tells one loop of a job from another."""
    loop_pass: Count | None = None
    """This number rises each time that any custom loop begins, such as for each fold."""
    includes_startup: bool | None = None
    """True for the first epoch of `epoch_pattern`, if it was timed from the job's start."""
    planned_epochs: Count | None = None
    """The length of a custom loop, if it runs over something that has a length."""
    steps: Count | None = None
    samples: Count | None = None
    loss: float | None = None
    """A loss that is not finite is stored as "NaN", "Infinity" or "-Infinity"."""
    metrics: dict[str, float] = Field(default_factory=dict)
    wait_seconds: Seconds | None = None
    """Idle time before the first batch and around validation. No step or validation includes it."""
    step_seconds: Seconds | None = None
    """The time of all training steps together."""
    first_step_seconds: Seconds | None = None
    median_step_seconds: Seconds | None = None
    validation_seconds: Seconds | None = None
    validation_steps: Count | None = None
    callback_seconds: Seconds | None = None
    """The time in the script's callbacks at the end of the epoch, such as saving a checkpoint."""
    gap_seconds: Seconds | None = None
    """The time since the fit's previous epoch, not in `seconds`. Older TensorFlow stalls here."""
    cpu_seconds: Seconds | None = None
    rss_bytes: Count | None = None
    traces: Count | None = None
    """The number of times that the training step was traced or compiled in this epoch."""
    resolution_seconds: Seconds | None = None
    """The step to which `seconds` was rounded, if it was read from a log or a printed line."""
    unread_time: str | None = None
    """What `epoch_pattern` took for the time, if that is no time. `seconds` is then our clock's."""

    @property
    def busy_seconds(self) -> float:
        """The epoch's time without its idle waits, which come and go at random."""
        return max(0.0, self.seconds - (self.wait_seconds or 0))


class Phase(_Event):
    """A named part of the job. A name may come several times in a run, and its times add up."""

    type: Literal["phase"] = "phase"
    name: str
    seconds: Seconds
    disk_read_bytes: Count | None = None


class UsedGpu(Record):
    uuid: str | None = None
    name: str | None = None
    peak_memory_bytes: Count | None = None


class Device(_Event):
    """The device that held the trained weights, as the job saw it. Sent again when it changes."""

    type: Literal["device"] = "device"
    kind: Literal["cpu", "gpu"]
    uuid: str | None = None
    name: str | None = None
    peak_memory_bytes: Count | None = None
    gpus: tuple[UsedGpu, ...] | None = None
    """All GPUs that this process trained on, if it used several. The keys above are the first's."""
    rank: Count | None = None

    @property
    def used_gpus(self) -> tuple[UsedGpu, ...]:
        first = UsedGpu(uuid=self.uuid, name=self.name, peak_memory_bytes=self.peak_memory_bytes)
        return self.gpus or ((first,) if self.kind == "gpu" else ())


class Settings(_Event):
    """The settings that the framework really used. Sent again when they change."""

    type: Literal["settings"] = "settings"
    framework: str | None = None
    """What runs the training loop, such as `lightning`. `backend` is what holds the weights."""
    backend: str | None = None
    xla: bool | None = None
    tf32: bool | None = None
    """True if TF32 was in effect: it was allowed, and the GPU has it."""
    dtype_policy: str | None = None
    threads: Count | None = None
    versions: dict[str, str] = Field(default_factory=dict)
    in_effect: dict[str, bool | int | str] = Field(default_factory=dict)
    """What held for each name of the job key `settings` that has a meaning in this training."""
    not_applied: dict[str, str] = Field(default_factory=dict)
    """For settings that the job asked for, why the probe left them or took them back."""


class Diagnosis(_Event):
    """The result of `--diagnose`: a step's time with real input, and with a batch in memory."""

    type: Literal["diagnosis"] = "diagnosis"
    fit: Count | None = None
    input_kind: str | None = None
    real_step_seconds: Seconds | None = None
    held_step_seconds: Seconds | None = None
    declined: str | None = None
    """The reason why the steps could not be timed."""


class Refusal(_Event):
    """The probe stopped the job before it trained."""

    type: Literal["refusal"] = "refusal"
    cause: str
    remedy: str | None = None


class Stretch(Record):
    """Steps that `--quick` timed from the start of an epoch, or from the start of a validation."""

    laps: tuple[tuple[Seconds, Annotated[Count, Field(gt=0)]], ...] = Field(min_length=1)
    """Each lap is its seconds and its steps. The first is one step, with the wait before it."""
    lead: Count
    """The number of warm-up laps, which come before the steady ones."""
    steps: Count
    """The number of steps in the whole epoch or validation."""
    first: bool
    """True for the fit's first epoch or validation, which pays for tracing and compiling."""


class MayStall(Record):
    """After which parts of an epoch TensorFlow may stall, as the job drops a tf.data iterator."""

    training: bool
    validation: bool


class Stalls(MayStall):
    """What older probes sent in its place. Nothing uses the counts, but results open whole."""

    trials: Annotated[Count, Field(gt=0)]
    stalled: Count
    arrays: bool = False


class Pause(Record):
    """One kind of work that an inferred fit does between its steps."""

    kind: str
    """`validation`, `saving`, or `new-epoch` for all else between two epochs."""
    seconds: tuple[Seconds, ...] = Field(min_length=1)
    """The time of each one that was timed after warm-up."""
    once_seconds: Seconds = 0
    """How much longer the first one takes, if it is the only one that was timed."""
    has_begun: bool = False
    """True if the first one came before `steps_done`."""
    every_steps: Annotated[Amount, Field(gt=0)] | None = None
    """If it is None, they showed no interval, and `times_left` is only the most that may come."""
    times_left: Count = 0
    rough: bool = False
    """True if the only one that was timed may be unlike the others."""


class BySteps(Record):
    """The pace and the plan of an inferred fit that `--quick` stopped."""

    laps: tuple[tuple[Seconds, Annotated[Count, Field(gt=0)]], ...] = Field(min_length=1)
    """The seconds and the steps of each steady lap."""
    steps_done: Annotated[Count, Field(gt=0)]
    planned_steps: Count | None = None
    epoch_steps: Amount | None = None
    source: str | None = None
    """Where `planned_steps` came from, in words for the report."""
    pauses: tuple[Pause, ...] = ()
    validation_seconds: Seconds | None = None
    """The time in the validations that came before `steps_done`."""


class Unseen(Record):
    """Work that `--quick` knows to be coming, and did not time."""

    kind: str
    """`branch`, `evaluation`, `saving`, `between-epochs` or `cache`."""
    place: str
    """A line of the script, a trainer's setting, or the class of a dataset."""
    times: Count | None = None
    """How often it is still to come, if that is known."""
    saves_share: Annotated[float, Field(ge=0, le=1)] = 0
    """How much of the projected time a cache may save."""


class Stop(_Event):
    """`--quick` ended the job inside a fit or a loop, which therefore has no FitEnd."""

    type: Literal["stop"] = "stop"
    fit: Count | None = None
    loop: str | None = None
    loop_pass: Count | None = None
    model: str | None = None
    seconds: Seconds | None = None
    """The time from the start of the `fit` call to the end of its last whole epoch."""
    abridged_seconds: Seconds = 0
    """The time in epochs that were cut short, after the last whole one. They have no event."""
    epochs_left: Count
    """The number of planned epochs that did not run whole."""
    steady_epochs: Count = 0
    """The number of last whole epochs that give the pace. If it is 0, `stretches` give it."""
    stretches: tuple[Stretch, ...] = ()
    by_steps: BySteps | None = None
    """Given for an inferred fit. The two times above then part at its last window of steps."""
    validation: Stretch | None = None
    validations_left: Count = 0
    input_seconds: Seconds | None = None
    """The time that the input takes between two epochs, such as a PyDataset's reshuffle."""
    may_stall: MayStall | None = None
    stalls: Stalls | None = None
    caveats: tuple[str, ...] = ()
    """Codes for what the projection cannot cover. docs/quick.md lists them."""
    unseen: tuple[Unseen, ...] = ()


class Unstopped(_Event):
    """`--quick` did not stop a fit or a loop, for the reason given."""

    type: Literal["unstopped"] = "unstopped"
    reason: str
    for_now: bool = False
    """True if `--quick` will still stop it later, provided that it runs long enough."""


class GpuUsage(Record):
    """The use of the whole GPU, by any process, as the driver reports it."""

    utilisation_percent: Amount | None = None
    """The mean while epochs or steps ran, or over the whole run if the probe saw none."""
    utilisation_before_percent: Amount | None = None
    """The utilisation before the job started, which shows other people's work."""
    memory_before_bytes: Count | None = None
    peak_memory_bytes: Count | None = None
    power_watts: Amount | None = None
    energy_joules: Amount | None = None
    lost: str | None = None
    """The driver's error, if the GPU stopped answering."""
    timeline: tuple[tuple[Seconds, Amount], ...] = ()
    """Each is a time since the job's start, and the mean utilisation since the entry before it."""


class Usage(_Event):
    """The resources that the job and all its child processes used."""

    type: Literal["usage"] = "usage"
    cpu_seconds: Seconds | None = None
    other_cpu_seconds: Seconds | None = None
    """The time on the job's cores that other processes used, or that the hypervisor took."""
    peak_memory_bytes: Count | None = None
    disk_read_bytes: Count | None = None
    gpu: GpuUsage | None = None
    gpus: tuple[GpuUsage, ...] | None = None
    """If the target has several GPUs, each in the order of its facts. `gpu` is then the first."""


class Exit(_Event):
    """The last event of a run."""

    type: Literal["exit"] = "exit"
    wall_seconds: Seconds | None = None
    resolution_seconds: Seconds | None = None
    """The step to which an imported total was rounded: 60 for `3m`."""
    code: int | None = None
    """The exit code, or minus the signal's number if a signal ended the job."""
    stopped: Literal["timeout", "out-of-memory", "interrupted"] | None = None
    """The reason why the probe, or the kernel, ended the job."""
    memory_kills: Count | None = None
    """The processes of the whole machine that the kernel killed for memory during the run."""
    cache_grew: bool = False
    """True if the job downloaded into the dataset cache, or compiled GPU kernels."""
    discarded: dict[str, Count] = Field(default_factory=dict)
    """The sizes of the largest files that the job wrote and that `outputs` does not name."""
    discarded_bytes: Count | None = None
    discarded_files: Count | None = None
    """The totals over all such files. All three keys are set only if they are large together."""
    unmatched_outputs: tuple[str, ...] = ()


Event = Annotated[
    Model
    | FitBegin
    | FitEnd
    | Epoch
    | Steps
    | Curve
    | Untimed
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
