"""Projects the rest of an inferred fit: its steps, and each kind of pause between them."""

from dataclasses import dataclass, replace

from runner.analysis.quick.estimate import (
    RecurringCost,
    Uncertainty,
    mean_cost,
    pace_of,
    sampling_error,
)
from runner.analysis.quick.projection import DRIFT, Projection
from runner.results.events import BySteps, Pause, Stop

# Where the planned length is unknown, the report gives the time and cost of this many steps.
QUOTED_STEPS = 1000


@dataclass(frozen=True, kw_only=True)
class StepProjection(Projection):
    """If the planned length is unknown, what is left stands for `QUOTED_STEPS` steps."""

    plan: BySteps
    steps: RecurringCost
    validations: RecurringCost
    other_pauses: RecurringCost
    """These three are the whole cost of what is left."""

    @property
    def is_open_ended(self) -> bool:
        return self.plan.planned_steps is None

    @property
    def epoch_steps(self) -> int | None:
        return round(self.plan.epoch_steps) if self.plan.epoch_steps else None

    @property
    def planned_steps(self) -> int | None:
        return self.plan.planned_steps

    @property
    def step_seconds(self) -> float:
        return pace_of(self.plan.laps)

    @property
    def steps_seconds(self) -> float:
        return self.steps.seconds_each

    @property
    def warmup_seconds(self) -> float:
        return self.validations.first_extra_seconds

    @property
    def validation_seconds(self) -> float:
        return self.validations.seconds_each

    @property
    def steady_seconds(self) -> float:
        return self.training.seconds_each + self.validation.seconds_each

    @property
    def train_left(self) -> float:
        return self._left.seconds_each + self._left.first_extra_seconds

    @property
    def uncertainty(self) -> Uncertainty:
        drift = DRIFT * self.train_left
        return self._left.uncertainty + Uncertainty(drift, drift)

    @property
    def _left(self) -> RecurringCost:
        return self.steps + self.validations + self.other_pauses

    def with_callbacks(self, seconds: float, their_training: float) -> "StepProjection":
        scaled = seconds * self.training.seconds_each / their_training
        unseen = RecurringCost(uncertainty=Uncertainty(up=max(seconds, scaled)))
        pauses = self.other_pauses + unseen.times(self.stop.epochs_left)
        return replace(self, other_pauses=pauses, borrowed_seconds=seconds)


def project_steps(stop: Stop, plan: BySteps) -> StepProjection:
    step = RecurringCost(pace_of(plan.laps), 0.0, Uncertainty(sampling=sampling_error(plan.laps)))
    left = QUOTED_STEPS if plan.planned_steps is None else plan.planned_steps - plan.steps_done
    validations = [pause for pause in plan.pauses if pause.kind == "validation"]
    others = [pause for pause in plan.pauses if pause.kind != "validation"]

    def in_what_is_left(pauses: list[Pause]) -> RecurringCost:
        if plan.planned_steps is None:
            return in_steps(pauses, left)
        return sum((_cost(pause, pause.times_left) for pause in pauses), RecurringCost())

    def in_steps(pauses: list[Pause], steps: float) -> RecurringCost:
        costs = (_cost(each, steps / (each.every_steps or plan.steps_done)) for each in pauses)
        return replace(sum(costs, RecurringCost()), first_extra_seconds=0.0)

    epoch_steps = plan.epoch_steps or 0
    return StepProjection(
        stop=stop,
        training=step.times(epoch_steps) + in_steps(others, epoch_steps),
        validation=in_steps(validations, epoch_steps),
        validation_unknown=False,
        gap_seconds=0.0,
        overhead_seconds=0.0,
        wait=RecurringCost(),
        plan=plan,
        steps=step.times(max(0, left)),
        validations=in_what_is_left(validations),
        other_pauses=in_what_is_left(others),
    )


def _cost(pause: Pause, times: float) -> RecurringCost:
    """Returns the cost of so many such pauses. If they may never come again, it is only a range."""
    each = mean_cost(pause.seconds)
    seconds = each.seconds_each * times
    if pause.every_steps is None:
        return RecurringCost(uncertainty=Uncertainty(up=seconds))
    # What the first one took more may have been no compiling, but a start that each of them has.
    doubt = Uncertainty(seconds, seconds) if pause.rough else Uncertainty()
    doubt += Uncertainty(up=pause.once_seconds * max(0.0, times - (not pause.has_begun)))
    once = pause.once_seconds if times and not pause.has_begun else 0.0
    return RecurringCost(seconds, once, each.uncertainty.times(times) + doubt)
