"""Sends the events of one training that the probe found from its steps."""

import functools
import hashlib
import operator
import os
from typing import TYPE_CHECKING, Any, Dict, List, Optional, Tuple

from runner_probe import system, variables
from runner_probe.job import channel, evidence
from runner_probe.job.evidence import ModelView
from runner_probe.job.faults import attempt
from runner_probe.job.frameworks import Framework, Place
from runner_probe.job.inferred.sources import Trainer, Updater
from runner_probe.job.ranks import rank_fields
from runner_probe.job.recorder import unique_name
from runner_probe.job.settings.shared import Input
from runner_probe.job.startup import options
from runner_probe.job.training import Plan
from runner_probe.job.windows import StepWindows, Stopwatch, Window, median_step_seconds, total

if TYPE_CHECKING:
    from runner_probe.job.quick.step_stopper import StepStopper

# --diagnose times steps for this long, and judges the second half, when buffers have run dry.
_DIAGNOSE_SECONDS, _DIAGNOSE_STEPS = 4.0, 10


class Fit:
    """An epoch ends with its last step or validation, and the next one begins there.

    So the work between two epochs, such as saving a checkpoint, is part of the second.
    """

    def __init__(
        self,
        updater: Updater,
        trainer: Optional[Trainer],
        watch: Stopwatch,
        begun: float,
        input_kind: Optional[str],
    ) -> None:
        self._watch, self.begun, self._input_kind = watch, begun, input_kind
        self.updater = updater
        self.names = dict(attempt(rank_fields) or {}, fit=unique_name(begun))
        self.model = _Model(updater, trainer)
        self.windows = StepWindows(updater, watch, self.names)
        self.windows.last_step_ended = begun
        self.plan = (attempt(trainer.plan) if trainer else None) or Plan()
        self.steps = self.epoch_steps = 0
        self.fewest_epoch_steps: Optional[int] = None
        self.expected_epoch_steps = self.plan.steps
        self.metrics: Dict[str, float] = {}
        self._epoch_begun = self._validated_until = begun
        self._epoch_cpu: Optional[float] = None
        self._validation_seconds = self._earlier_validation_seconds = 0.0
        self._to_diagnose: List[Window] = []
        self.stopper: Optional[StepStopper] = None
        channel.send(
            "fit-begin",
            at=begun + watch.own_seconds,
            inferred=True,
            planned_epochs=self.plan.epochs,
            planned_steps=self.plan.steps,
            planned_total_steps=self.plan.total_steps,
            batch_size=self.plan.batch_size,
            input_kind=input_kind,
            **self.names,
        )

    @property
    def validation_seconds(self) -> float:
        """The time in all validations so far."""
        return self._earlier_validation_seconds + self._validation_seconds

    def close_window(self, later_work_queued: bool = False) -> None:
        if not self.windows.steps:
            return
        self.windows.close(later_work_queued)
        if self.stopper:
            self.stopper.end_window()
        if self.steps > 1:  # By now all the optimizers of a GAN have been seen.
            with self._watch.own_work():
                attempt(evidence.report_model, self.model)
            if variables.DIAGNOSE in options:
                self._to_diagnose.append(self.windows.closed[-1])
                self._diagnose(is_last_chance=False)

    def add_validation(self, begun: float, ended: float) -> None:
        begun = max(begun, self._validated_until, self.windows.last_step_ended)
        if ended > begun:
            self._validation_seconds += ended - begun
            self._validated_until = ended
            if self.stopper:
                self.stopper.note_validation(ended - begun)
            self.windows.skip_traces()

    def end_epoch(self, is_whole: bool) -> None:
        """Begins another epoch. The steps so far are reported as an epoch if they were one."""
        if self.stopper:  # It comes first, since an epoch that it cut short must have no event.
            self.stopper.end_epoch(is_whole)
        ended, windows = self.last_work_ended(), self.windows.closed
        with self._watch.own_work():
            cpu = self._watch.clock.cpu()
            if is_whole and windows:
                used = None if self._epoch_cpu is None else cpu - self._epoch_cpu
                self._send_epoch(ended, windows, used)
                steps = self.expected_epoch_steps = self.epoch_steps
                self.fewest_epoch_steps = min(steps, self.fewest_epoch_steps or steps)
        self._earlier_validation_seconds += self._validation_seconds
        self._epoch_begun, self._epoch_cpu, self._validation_seconds = ended, cpu, 0.0
        self.epoch_steps, self.windows.closed, self.metrics = 0, [], {}

    def end(self, last_epoch_is_whole: bool) -> None:
        stopper, self.stopper = self.stopper, None
        if stopper:
            stopper.end_fit()
        self.end_epoch(last_epoch_is_whole)
        ended, losses = self.last_work_ended(), self.windows.last_losses
        channel.send(
            "fit-end",
            at=ended + self._watch.own_seconds,
            seconds=max(0.0, ended - self.begun),
            model=attempt(evidence.report_model, self.model, True),
            loss=sum(losses) / len(losses) if losses else None,
            validation_seconds=self._earlier_validation_seconds or None,
            **self.names,
        )
        if variables.DIAGNOSE in options:
            self._diagnose(is_last_chance=True)

    def disown(self, reason: str) -> None:
        """Says that the fit's events miss some of its steps."""
        channel.send("untimed", reason=reason, fit=self.names["fit"])

    def last_work_ended(self) -> float:
        """Returns when the last step or validation ended."""
        return max(self.windows.last_step_ended, self._validated_until)

    def _send_epoch(self, ended: float, windows: List[Window], cpu: Optional[float]) -> None:
        seconds = max(0.0, ended - self._epoch_begun)
        step_seconds = sum(window.seconds for window in windows)
        losses = [(w.loss * w.steps, w.steps) for w in windows if w.loss is not None]
        channel.send(
            "epoch",
            at=ended + self._watch.own_seconds,
            seconds=seconds,
            steps=self.epoch_steps,
            samples=total([window.samples for window in windows]),
            loss=sum(x for x, _ in losses) / sum(n for _, n in losses) if losses else None,
            metrics=self.metrics,
            step_seconds=step_seconds,
            first_step_seconds=windows[0].seconds if windows[0].steps == 1 else None,
            median_step_seconds=median_step_seconds(windows),
            validation_seconds=self._validation_seconds or None,
            callback_seconds=max(0.0, seconds - step_seconds - self._validation_seconds),
            cpu_seconds=cpu,
            rss_bytes=system.resident_bytes(os.getpid()),
            traces=total([window.traces for window in windows]),
            **self.names,
        )

    def _diagnose(self, is_last_chance: bool) -> None:
        """Ends the job with the `diagnosis` event, once enough steps have shown their waits."""
        windows = [window for window in self._to_diagnose if not window.approximate]
        seconds, steps = sum(w.seconds for w in windows), sum(w.steps for w in windows)
        if steps < _DIAGNOSE_STEPS or (seconds < _DIAGNOSE_SECONDS and not is_last_chance):
            return
        while sum(window.seconds for window in windows[1:]) >= seconds / 2:
            del windows[0]
        result: Dict[str, Any] = {"declined": "the probe cannot see where its batches come from"}
        if all(window.input_wait_seconds is not None for window in windows):
            seconds, steps = sum(w.seconds for w in windows), sum(w.steps for w in windows)
            busy = seconds - sum(window.input_wait_seconds or 0 for window in windows)
            result = {"real_step_seconds": seconds / steps, "held_step_seconds": busy / steps}
        kind = self._input_kind
        channel.send_last("diagnosis", fit=self.names["fit"], input_kind=kind, **result)


class _Model(ModelView):
    """The weights that all the optimizers of one fit train."""

    def __init__(self, updater: Updater, trainer: Optional[Trainer]) -> None:
        self.model, self.backend, self._updater = self, updater.backend, updater
        self.framework = trainer.name if trainer else updater.backend
        self.package = trainer.package if trainer else updater.backend
        self.input: Optional[Input] = None
        self.trained: Dict[Any, Tuple[int, ...]] = {}
        self._frozen: Dict[Any, Tuple[int, ...]] = {}
        self.add(updater)

    def add(self, updater: Updater) -> None:
        known = len(self.trained)
        self.trained.update(attempt(updater.weights) or {})
        if len(self.trained) > known:
            self._frozen.update(attempt(updater.frozen_weights) or {})
            evidence.forget(self)

    def describe(self) -> Dict[str, Any]:
        trained = sorted(self.trained.values())
        every = sorted({**self._frozen, **self.trained}.values())
        return {
            "key": hashlib.sha256(repr(trained).encode()).hexdigest()[:16],
            "parameters": sum(functools.reduce(operator.mul, shape, 1) for shape in every),
            "trainable_parameters": sum(functools.reduce(operator.mul, x, 1) for x in trained),
        }

    def places(self, framework: Framework) -> List[Place]:
        return self._updater.places(framework)

    def uses_jit(self) -> bool:
        return self._updater.uses_jit

    def dtype_policy(self) -> Optional[str]:
        return self._updater.dtype_policy()

    def own_settings(self) -> Dict[str, Any]:
        return self._updater.own_settings()

    def input_settings(self) -> Optional[Input]:
        return self.input
