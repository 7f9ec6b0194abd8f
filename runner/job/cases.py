"""Expands the sweep into cases, and fills in each target's command and environment."""

import itertools
import math
import os
from collections.abc import Collection, Mapping

from runner.job import limits, values
from runner.job.mistakes import Mistakes, Where, quote, suggest
from runner.job.model import Case, Launch
from runner.job.spec import JobSpec
from runner.job.targets import Draft
from runner.job.variables import SizeBudget, Template, Variables

_Templates = dict[str, Template]


class CasePlanner:
    def __init__(self, spec: JobSpec, set_params: Mapping[str, str], mistakes: Mistakes) -> None:
        self._spec = spec
        self._mistakes = mistakes
        self._budget = SizeBudget(mistakes)
        self._set_params = _set_param_templates(set_params, mistakes)
        self._axes = {
            name: [
                Template(text, ("sweep", name, i), f"sweep.{name}") for i, text in enumerate(axis)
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
            variables = Variables(params, self._budget, self._mistakes)
            command = tuple(variables.fill(word) for word in each.command)
            env = {name: variables.fill(value) for name, value in each.env.items()}
            self._used |= variables.used_names()
            launch = Launch(command, variables.fill_all(), env | each.passed_env)
            if each.selected:
                launches[each.name] = launch
        shared = _param_templates(self._spec.params, ()) | point | self._set_params
        # This reports no mistakes: a job's param may refer to one that only the targets set.
        filled = Variables(shared, self._budget, None).fill_all()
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
        if self._mistakes.was_dropped("command", "env", "params"):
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
        words = draft.settings().get("command", ())
        where = draft.where("command")
        self.command = [Template(word, (*where, i), "command") for i, word in enumerate(words)]
        self.params: _Templates = {}
        self.env: _Templates = {}
        self.passed_env: dict[str, str] = {}
        written_env: dict[str, tuple[str | None, Where]] = {}
        for layer, base in draft.layers():
            self.params |= _param_templates(layer.params, base)
            written_env |= {k: (v, (*base, "env", k)) for k, v in (layer.env or {}).items()}
        for name, (text, where) in written_env.items():
            if text is not None:
                self.env[name] = Template(text, where, f"env.{name}", secret=True)
            elif name in os.environ:
                self.passed_env[name] = os.environ[name]
            elif selected:
                mistakes.add(
                    where,
                    f"env.{name}: null passes your own {name} through, but it is not set: "
                    "export it, or give it a value here",
                )


def _param_templates(written: Mapping[str, str] | None, base: Where) -> _Templates:
    return {
        name: Template(text, (*base, "params", name), f"params.{name}")
        for name, text in (written or {}).items()
    }


def _set_param_templates(set_params: Mapping[str, str], mistakes: Mistakes) -> _Templates:
    templates = {}
    for name, value in set_params.items():
        try:
            templates[values.param_name(name)] = Template(str(value), ("--set",), name)
        except ValueError as error:
            mistakes.add(("--set",), str(error))
    return templates
