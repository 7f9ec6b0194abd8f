"""Replaces each secret of a job's `env` with its name, in all that is stored or shown."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast
from urllib.parse import quote, quote_plus

from runner.errors import RunnerError, UsageError
from runner.execution.secrets import secrets_in, without_credentials
from runner.job.model import Job
from runner.observer import Observer
from runner.results.events import Event, Exit
from runner.results.manifest import Manifest
from runner.results.record import Record

R = TypeVar("R", bound=Record)

_MASK = re.compile(r"\[secret ([^\]]+)\]")
# These keys hold our own codes and names. A password such as "test" must not change them.
_NOT_FREE_TEXT = {
    *("type", "kind", "uuid", "key", "model", "group", "stopped", "caveats", "run", "status"),
    *("framework", "backend", "dtype_policy", "versions", "input_kind", "sweep", "env", "only"),
    *("devices", "baseline", "prices", "engine", "repeats", "host"),
}


class Masker:
    def __init__(self, job: Job) -> None:
        self._masks = {
            spelling.encode(errors="replace"): f"[secret {name}]".encode(errors="replace")
            for name, secret in sorted(_secrets_of(job), reverse=True)
            for spelling in _spellings(secret)
        }
        longest_first = sorted(self._masks, key=len, reverse=True)
        # A mask matches too, and is kept, so that masking twice changes nothing.
        patterns = [*map(re.escape, set(self._masks.values())), *map(_pattern, longest_first)]
        self._pattern = re.compile(b"|".join(patterns) or b"(?!)")

    def text(self, text: str) -> str:
        return self._bytes(text.encode(errors="surrogatepass")).decode(errors="surrogatepass")

    def record(self, record: R) -> R:
        if not self._masks:
            return record
        free = {key: self._within(value) for key, value in record if key not in _NOT_FREE_TEXT}
        return record.model_copy(update=free)

    def manifest(self, manifest: Manifest) -> Manifest:
        """Masks the commands and params. The names of targets and params stay as they are."""
        cases = [
            case.model_copy(
                update={
                    "params": self._values(case.params),
                    "launches": {
                        target: self.record(launch).model_copy(
                            update={"params": self._values(launch.params)}
                        )
                        for target, launch in case.launches.items()
                    },
                }
            )
            for case in manifest.cases
        ]
        masked = {"cases": tuple(cases), "invocation": self._within(manifest.invocation)}
        masked["targets"] = {
            name: target.model_copy(update={"requirements": self._within(target.requirements)})
            for name, target in manifest.targets.items()
        }
        if overrides := manifest.overrides:
            typed = {"params": self._values(overrides.params)}
            typed["command"] = self._within(overrides.command)
            masked["overrides"] = overrides.model_copy(update=typed)
        return manifest.model_copy(update=masked)

    def error(self, error: RunnerError) -> RunnerError:
        """Masks the error in place, so that it keeps its class and its traceback."""
        error.cause, error.remedy, error.args = self._within(
            (error.cause, error.remedy, error.args)
        )
        return error

    def messages(self, messages: Iterable[Event | bytes]) -> Iterator[Event | bytes]:
        """Masks a run's events and output. Output that may begin a secret waits for the rest."""
        held = b""
        for message in messages:
            if isinstance(message, bytes):
                data = held + message
                cut = self._safe_length(data)
                held = data[cut:]
                yield self._bytes(data[:cut])
                continue
            if isinstance(message, Exit) and held:
                yield self._bytes(held)
                held = b""
            yield self.record(message)
        if held:
            yield self._bytes(held)

    @contextmanager
    def applied_to(self, observer: Observer) -> Iterator[Observer]:
        """Yields an observer whose messages are masked, and masks an error that ends the body."""
        try:
            yield cast(Observer, _MaskedObserver(observer, self))
        except RunnerError as error:
            self.error(error)
            raise

    def _bytes(self, data: bytes) -> bytes:
        return self._pattern.sub(lambda match: self._masks.get(match[0], match[0]), data)

    def _safe_length(self, data: bytes) -> int:
        """Returns how much of `data` is masked in the same way, whatever follows it."""
        cut = len(data)
        for secret in self._masks:
            at = data.find(secret[:1], max(0, len(data) - len(secret)))
            while at >= 0 and not secret.startswith(data[at:]):
                at = data.find(secret[:1], at + 1)
            cut = cut if at < 0 else min(cut, at)
        if cut == len(data):
            return cut
        return next(
            (min(m.start(), cut) for m in self._pattern.finditer(data) if m.end() > cut), cut
        )

    def _values(self, params: dict[str, str]) -> dict[str, str]:
        return {name: self.text(value) for name, value in params.items()}

    def _within(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, tuple):
            return tuple(map(self._within, value))
        if isinstance(value, dict):
            return {self._within(key): self._within(item) for key, item in value.items()}
        return self.record(value) if isinstance(value, Record) else value


class _MaskedObserver:
    def __init__(self, observer: Observer, masker: Masker) -> None:
        self._observer, self._masker = observer, masker

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._observer, name)
        if name in ("note", "warn", "building"):
            return lambda text: found(self._masker.text(text))
        return found


def unmask_from_environment(text: str) -> str:
    """Restores a stored `--set` value, with each secret in it taken from the user's environment."""

    def value_of(mask: re.Match[str]) -> str:
        if mask[1] not in os.environ:
            raise UsageError(
                f"the command line gave the secret in {mask[1]}, which was not stored",
                f"Export {mask[1]} with that secret, and resume again.",
            )
        return os.environ[mask[1]]

    return _MASK.sub(value_of, text)


def _secrets_of(job: Job) -> set[tuple[str, str]]:
    """Returns each secret with its variable's name. What labels a result is no secret."""
    launches = [launch for case in job.cases for launch in case.launches.values()]
    swept = {value for case in job.cases for value in case.sweep.values()}
    params = {value for launch in launches for value in launch.params.values()}
    return {
        (name, secret)
        for name, value in {item for launch in launches for item in launch.env.items()}
        for secret in secrets_in(name, value) - swept
        # A param such as vit_base_patch16_224 can look like a token, and reports show params.
        if secret not in params or secret not in without_credentials(name, value)
    }


def _spellings(secret: str) -> set[str]:
    """Returns the secret as it is, and as a traceback, JSON or a URL would spell it."""
    raw = secret.encode(errors="replace")
    in_urls = quote(raw), quote(raw, safe=""), quote_plus(raw)
    return {secret, repr(secret)[1:-1], json.dumps(secret)[1:-1], *in_urls}


def _pattern(secret: bytes) -> bytes:
    # A password of digits must not match inside a loss or a time.
    return rb"(?<![\d.])%b(?!\.?\d)" % secret if secret.isdigit() else re.escape(secret)
