"""Digests of `env` and `data`, by which `resume` notices that the job's inputs have changed."""

import hashlib
import hmac
import json
import os
import stat
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from secrets import token_bytes, token_hex

from runner import resources
from runner.execution.listing import own_output_files
from runner.execution.secrets import secrets_in, without_credentials
from runner.job.ignores import is_never_copied
from runner.job.model import Job
from runner.lifetime.ownership import writing_scratch
from runner.results.manifest import InputDigests, Manifest

# Judgements that keep the check of one `data` path to a second or two on a local disk.
MAX_READ_BYTES = 64 * 2**20
MAX_READ_FILES = 2_000
MAX_LISTED_FILES = 200_000
_FIRST_RELEASE_SECRETS = "TOKEN KEY SECRET PASS PWD CRED AUTH PROXY URL URI DSN"


@dataclass
class Changes:
    """The names of the `env` variables and `data` paths that are not known to be as they were."""

    changed: list[str] = field(default_factory=list)
    renewed: list[str] = field(default_factory=list)
    """Variables of which only a credential has changed."""
    unchecked: list[str] = field(default_factory=list)


def digests_of(job: Job) -> InputDigests:
    """Digests the inputs. The key for `env` stays on this computer, so no value can be guessed."""
    name, key, env = token_hex(8), token_bytes(32), _env_values(job)
    if env:
        with writing_scratch():
            _key_path(name).parent.mkdir(0o700, parents=True, exist_ok=True)
            _key_path(name).write_bytes(key)
    return InputDigests(
        key_name=name,
        env={variable: _keyed_digests(key, variable, values) for variable, values in env.items()},
        settings=_settings_digest(job, name),
        data={name: _data_digest(path, job) for name, path in job.data.items()},
    )


def env_changes(job: Job, manifest: Manifest) -> Changes:
    env, stored = _env_values(job), manifest.inputs
    if stored is None:
        return _changes_since_first_release(job, manifest)
    key = b""
    with suppress(OSError):
        key = _key_path(stored.key_name).read_bytes()
    if not key:
        settings = _settings(job)
        is_same = _settings_digest(job, stored.key_name) == stored.settings
        unchecked = [name for name in env if name not in settings]
        return Changes([] if is_same else list(settings) or list(env), [], unchecked)
    changes = Changes()
    for name, values in env.items():
        was, now = stored.env.get(name, ("", "")), _keyed_digests(key, name, values)
        if was[1] != now[1]:  # The whole value decides. What counts as a credential may change.
            (changes.renewed if was[0] == now[0] else changes.changed).append(name)
    return changes


def data_changes(job: Job, manifest: Manifest) -> Changes:
    stored = manifest.inputs.data if manifest.inputs else {}
    checked = {name: path for name, path in job.data.items() if name in stored}
    changed = [name for name, path in checked.items() if _data_digest(path, job) != stored[name]]
    return Changes(changed, [], [name for name in manifest.data if name not in checked])


def _key_path(name: str) -> Path:
    return resources.cache_dir() / "env-keys" / name


def _env_values(job: Job) -> dict[str, list[str]]:
    """Returns each variable's value in every launch that has it."""
    values = defaultdict(list)
    for case in job.cases:
        for _, launch in sorted(case.launches.items()):
            for name, value in launch.env.items():
                values[name].append(value)
    return dict(sorted(values.items()))


def _keyed_digests(key: bytes, name: str, values: list[str]) -> tuple[str, str]:
    def digest(*parts: object) -> str:
        return hmac.digest(key, json.dumps(parts).encode(), "sha256").hex()[:16]

    return digest(name, [without_credentials(name, each) for each in values]), digest(values, name)


def _settings(job: Job) -> dict[str, list[str]]:
    return {
        name: values
        for name, values in _env_values(job).items()
        if all(without_credentials(name, v) == v and not secrets_in(name, v) for v in set(values))
    }


def _settings_digest(job: Job, salt: str) -> str | None:
    # With 2 bytes, it misses one change in 65,536, and as many wrong guesses at a value match it.
    return _slow_digest(_settings(job), salt, 2)


def _slow_digest(values: object, salt: str, size: int) -> str | None:
    if not values:
        return None
    text = json.dumps(values).encode()
    return hashlib.pbkdf2_hmac("sha256", text, salt.encode(), 100_000, size).hex()


def _changes_since_first_release(job: Job, manifest: Manifest) -> Changes:
    """Checks `env_digest`, which leaves out each name that holds a word such as KEY."""
    names = list(_env_values(job))
    unchecked = [n for n in names if any(w in n.upper() for w in _FIRST_RELEASE_SECRETS.split())]
    checked = [
        (target, name, value)
        for case in job.cases
        for target, launch in case.launches.items()
        for name, value in sorted(launch.env.items())
        if name not in unchecked
    ]
    is_same = _slow_digest(checked, manifest.created, 4) == manifest.env_digest
    return Changes([] if is_same else [n for n in names if n not in unchecked], [], unchecked)


def _data_digest(root: Path, job: Job) -> str:
    """Digests small data by its content, and large data by its files' names, sizes and times."""
    files = list(_listing(root, job))
    sizes = [status.st_size for _, status in files]
    is_small = len(files) <= MAX_READ_FILES and sum(sizes) <= MAX_READ_BYTES
    digest = hashlib.sha256()
    for path, status in files:
        digest.update(os.fsencode(f"{path.removeprefix(str(root))}\0{status.st_size}\0"))
        if not is_small:
            digest.update(b"%d\0" % status.st_mtime_ns)
            continue
        with suppress(OSError):
            digest.update(Path(path).read_bytes())
    return digest.hexdigest()[:16]


def _listing(root: Path, job: Job) -> Iterator[tuple[str, os.stat_result]]:
    """Yields the files, shallowest first. Past the limit, a folder stands for all that is in it."""
    waiting, seen, listed = deque([str(root)]), own_output_files(), 0
    while waiting:
        path = waiting.popleft()
        with suppress(OSError):
            status = os.stat(path)
            if (status.st_dev, status.st_ino) in seen or path == str(job.source):
                continue
            if stat.S_ISREG(status.st_mode):
                yield path, status
            elif stat.S_ISDIR(status.st_mode):
                seen.add((status.st_dev, status.st_ino))
                if path != str(root) and is_never_copied(Path(path)):
                    continue
                if listed >= MAX_LISTED_FILES:
                    yield path, status
                    continue
                names = sorted(os.listdir(path))
                if len(names) > MAX_LISTED_FILES:
                    yield path, status
                listed += len(names)
                waiting.extend(os.path.join(path, name) for name in names[:MAX_LISTED_FILES])
