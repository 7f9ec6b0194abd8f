"""Fills in `${name}` from params, which may refer to each other."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from runner.job import limits
from runner.job.mistakes import Mistakes, Where, quote, suggest
from runner.job.values import PARAM_NAME

_REFERENCE = re.compile(rf"\$\$\{{|\$\{{(?:({PARAM_NAME.pattern})\}})?")
_LITERAL_HINT = "write $${ for a literal ${"
_CHARACTERS_PER_VALUE = 20  # Any small cost will do: it makes empty values use up the budget too.


@dataclass(frozen=True)
class Template:
    """Text that may hold `${name}`, and where it was written."""

    text: str
    where: Where
    label: str
    secret: bool = False  # If true, no message may show any part of the text.


def escape(text: str) -> str:
    return text.replace("${", "$${")


class SizeBudget:
    """Stops a job whose variables multiply, before it takes the machine's memory."""

    def __init__(self, mistakes: Mistakes) -> None:
        self._mistakes = mistakes
        self._spent = 0

    def spend(self, characters: int, template: Template) -> None:
        self._spent += characters + _CHARACTERS_PER_VALUE
        if self._spent > limits.MAX_PLAN_CHARACTERS:
            limit = f"{limits.MAX_PLAN_CHARACTERS:,} characters over all cases and targets"
            self.stop(template, f"the job's values grow past the limit of {limit}")

    def stop(self, template: Template, message: str) -> None:
        self._mistakes.add(template.where, f"{template.label}: {message}")
        raise self._mistakes.error()


class Variables:
    """The params of one launch. A reference that cannot be filled in stays as it was written."""

    def __init__(
        self, params: Mapping[str, Template], budget: SizeBudget, mistakes: Mistakes | None
    ) -> None:
        self._params = params
        self._budget = budget
        self._mistakes = mistakes
        self._values: dict[str, str] = {}
        self._filling: list[str] = []

    def used_names(self) -> set[str]:
        return set(self._values)

    def fill_all(self) -> dict[str, str]:
        return {name: self._value(name) for name in self._params}

    def fill(self, template: Template) -> str:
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

    def _replace(self, match: re.Match[str], template: Template) -> str:
        name = match[1]
        if match[0] == "$${":
            return "${"
        if name in self._params and name not in self._filling:
            value = self._value(name)
            self._budget.spend(len(value), template)
            return value
        self._budget.spend(0, template)
        if self._mistakes and self._mistakes.is_new((template.where, name)):
            self._report(name, template, self._mistakes)
        return match[0]

    def _report(self, name: str | None, template: Template, mistakes: Mistakes) -> None:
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
