"""Expands the sweep into cases, and fills in `${name}` in commands, `env` and `settings`."""

import itertools
import math
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from runner.job import limits, values
from runner.job.mistakes import Mistakes, Where, quote, suggest
from runner.job.model import GPUS_REFERENCE, Case, Launch
from runner.job.settings import contradiction
from runner.job.spec import JobSpec
from runner.job.targets import Draft, parse_settings
from runner.results.manifest import SettingValue

_REFERENCE = re.compile(rf"\$\$\{{|\$\{{(?:({values.PARAM_NAME.pattern})\}})?")
_LITERAL_HINT = "write $${ for a literal ${"
_CHARACTERS_PER_VALUE = 20  # Any small cost will do: it makes empty values use up the budget too.


@dataclass(frozen=True)
class _Template:
    """Text that may hold `${name}`, and where it was written."""

    text: str
    where: Where
    label: str
    secret: bool = False  # If true, no message may show any part of the text.


_Templates = dict[str, _Template]


class CasePlanner:
    def __init__(self, spec: JobSpec, set_params: Mapping[str, str], mistakes: Mistakes) -> None:
        self._spec = spec
        self._mistakes = mistakes
        self._budget = _SizeBudget(mistakes)
        self._set_params = _set_param_templates(set_params, mistakes)
        self._axes = {
            name: [
                _Template(text, ("sweep", name, i), f"sweep.{name}") for i, text in enumerate(axis)
            ]
            for name, axis in (spec.sweep or {}).items()
            if name not in self._set_params
        }
        self._used: set[str] = set()

    def plan(self, drafts: list[Draft], selected: Collection[str], repeats: int) -> list[Case]:
        """Returns the cases. It checks unselected targets too, since a param may be for them."""
        self._check_run_count(len(selected), repeats)
        templates = [_LaunchTemplate(d, d.name in selected, self._mistakes) for d in drafts]
        cases = [
            self._case(dict(zip(self._axes, point, strict=True)), templates)
            for point in itertools.product(*self._axes.values())
        ]
        lost_targets = self._mistakes.was_dropped_whole("targets")
        if all(each.command for each in templates) and not lost_targets:
            self._check_params_are_used()
        return cases

    def _case(self, point: _Templates, templates: list["_LaunchTemplate"]) -> Case:
        launches = {}
        for each in templates:
            params = each.params | point | self._set_params
            variables = _Variables(params, self._budget, self._mistakes, each.gpus)
            command = tuple(variables.fill(word) for word in each.command)
            env = {name: variables.fill(value) for name, value in each.env.items()}
            settings = each.fill_settings(variables, self._mistakes)
            self._used |= variables.used_names()
            filled = variables.fill_all()
            launch = Launch(command, filled, env | each.passed_env, variables.awaits_gpus, settings)
            if each.selected:
                launches[each.name] = launch
        shared = _param_templates(self._spec.params, ()) | point | self._set_params
        # This reports no mistakes: a job's param may refer to one that only the targets set.
        filled = _Variables(shared, self._budget, None).fill_all()
        return Case({name: filled[name] for name in point}, filled, launches)

    def _check_run_count(self, targets: int, repeats: int) -> None:
        cases = math.prod(len(axis) for axis in self._axes.values())
        if cases * targets * repeats > limits.MAX_RUNS:
            shown = f"{cases:,}" if cases < 10**12 else "countless"
            self._mistakes.add(
                ("sweep",) if self._axes else ("repeats",),
                f"{shown} cases x {targets} targets x {repeats:,} repeats "
                f"is more than the limit of {limits.MAX_RUNS:,} runs",
            )
            raise self._mistakes.error()

    def _check_params_are_used(self) -> None:
        if self._mistakes.was_dropped("command", "env", "params", "settings"):
            return
        for name in self._axes.keys() - self._used:
            hint = suggest(name, self._used, f": put ${{{name}}} in the command or in `env`")
            message = f"sweep: nothing uses {quote(name)}, so its cases would be the same{hint}"
            self._mistakes.add(("sweep", name), message)
        for name in self._set_params.keys() - self._used:
            hint = suggest(name, self._used, f": put ${{{name}}} in the command or in `env`")
            message = f"nothing uses {quote(name)}, so it would change nothing{hint}"
            self._mistakes.add(("--set",), message)


class _LaunchTemplate:
    """What one target launches, before its variables are filled in."""

    def __init__(self, draft: Draft, selected: bool, mistakes: Mistakes) -> None:
        self.name = draft.name
        self.selected = selected
        self._draft = draft
        self.gpus = draft.device.count
        words = draft.settings().get("command", ())
        where = draft.where("command")
        self.command = [_Template(word, (*where, i), "command") for i, word in enumerate(words)]
        self.params: _Templates = {}
        self.env: _Templates = {}
        self.passed_env: dict[str, str] = {}
        written_env: dict[str, tuple[str | None, Where]] = {}
        for layer, base in draft.layers():
            self.params |= _param_templates(layer.params, base)
            written_env |= {k: (v, (*base, "env", k)) for k, v in (layer.env or {}).items()}
        for name, (text, where) in written_env.items():
            if text is not None:
                self.env[name] = _Template(text, where, f"env.{name}", secret=True)
            elif name in os.environ:
                self.passed_env[name] = os.environ[name]
            elif selected:
                mistakes.add(
                    where,
                    f"env.{name}: null passes your own {name} through, but it is not set: "
                    "export it, or give it a value here",
                )

    def fill_settings(self, variables: "_Variables", mistakes: Mistakes) -> dict[str, SettingValue]:
        """Returns the settings that hold `${name}`. Checks all against `precision` and `xla`."""
        written, keys = self._draft.setting_texts(), self._draft.settings()
        texts = {}
        for name, (text, where) in written.items():
            filled = variables.fill(_Template(text, where, f"settings.{name}"))
            # `fill` has reported any other reference that is left.
            if "${" not in filled or GPUS_REFERENCE in filled or "$${" in text:
                texts[name] = filled, where
        settings = parse_settings(texts, mistakes)
        for name, value in settings.items():
            if problem := contradiction({name: value}, keys.get("precision"), keys.get("xla")):
                mistakes.add(written[name][1], f"settings: {problem}; keep one")
        return {name: value for name, value in settings.items() if "${" in written[name][0]}


def _param_templates(written: Mapping[str, str] | None, base: Where) -> _Templates:
    return {
        name: _Template(text, (*base, "params", name), f"params.{name}")
        for name, text in (written or {}).items()
    }


def _set_param_templates(set_params: Mapping[str, str], mistakes: Mistakes) -> _Templates:
    templates = {}
    for name, value in set_params.items():
        try:
            templates[values.param_name(name)] = _Template(str(value), ("--set",), name)
        except ValueError as error:
            mistakes.add(("--set",), str(error))
    return templates


def escape_variables(text: str) -> str:
    return text.replace("${", "$${")


class _SizeBudget:
    """Stops a job whose variables multiply, before it takes the machine's memory."""

    def __init__(self, mistakes: Mistakes) -> None:
        self._mistakes = mistakes
        self._spent = 0

    def spend(self, characters: int, template: _Template) -> None:
        self._spent += characters + _CHARACTERS_PER_VALUE
        if self._spent > limits.MAX_PLAN_CHARACTERS:
            limit = f"{limits.MAX_PLAN_CHARACTERS:,} characters over all cases and targets"
            self.stop(template, f"the job's values grow past the limit of {limit}")

    def stop(self, template: _Template, message: str) -> None:
        self._mistakes.add(template.where, f"{template.label}: {message}")
        raise self._mistakes.error()


class _Variables:
    """The params of one launch. A reference that cannot be filled in stays as it was written.

    `${gpus}` is the target's number of GPUs, unless the job has a param of that name.
    """

    def __init__(
        self,
        params: Mapping[str, _Template],
        budget: _SizeBudget,
        mistakes: Mistakes | None,
        gpus: int | None = None,
    ) -> None:
        self.awaits_gpus = False
        self._gpus = gpus
        self._params = params
        self._budget = budget
        self._mistakes = mistakes
        self._values: dict[str, str] = {}
        self._filling: list[str] = []

    def used_names(self) -> set[str]:
        return set(self._values)

    def fill_all(self) -> dict[str, str]:
        return {name: self._value(name) for name in self._params}

    def fill(self, template: _Template) -> str:
        self._budget.spend(len(template.text), template)
        text = _REFERENCE.sub(lambda match: self._replace(match, template), template.text)
        if len(text) > limits.MAX_VALUE_CHARACTERS:
            limit = f"{limits.MAX_VALUE_CHARACTERS:,} characters"
            self._budget.stop(template, f"the value grows past the limit of {limit}")
        return text

    def _value(self, name: str) -> str:
        if name not in self._values:
            if len(self._filling) >= limits.MAX_NESTING:
                limit = f"{limits.MAX_NESTING} levels"
                self._budget.stop(self._params[name], f"params nest past the limit of {limit}")
            self._filling.append(name)
            self._values[name] = self.fill(self._params[name])
            self._filling.pop()
        return self._values[name]

    def _replace(self, match: re.Match[str], template: _Template) -> str:
        name = match[1]
        if match[0] == "$${":
            return "${"
        if name in self._params and name not in self._filling:
            value = self._value(name)
            self._budget.spend(len(value), template)
            return value
        self._budget.spend(0, template)
        if match[0] == GPUS_REFERENCE and name not in self._params:
            self.awaits_gpus = self._gpus is None
            return match[0] if self.awaits_gpus else str(self._gpus)
        if self._mistakes and self._mistakes.is_new((template.where, name)):
            self._report(name, template, self._mistakes)
        return match[0]

    def _report(self, name: str | None, template: _Template, mistakes: Mistakes) -> None:
        if name is None:
            message = f"a reference is written ${{name}}; {_LITERAL_HINT}"
        elif name in self._filling:
            circle = [*self._filling[self._filling.index(name) :], name]
            message = f"params refer to each other in a circle: {' -> '.join(circle)}"
        elif mistakes.was_dropped(name) or mistakes.was_dropped_whole("params", "sweep"):
            return
        else:
            shown = "a ${name} in it" if template.secret else quote(f"${{{name}}}")
            hint = suggest(name, self._params, f": add it under `params`, or {_LITERAL_HINT}")
            message = f"{shown} is not a param{hint}"
        mistakes.add(template.where, f"{template.label}: {message}")
