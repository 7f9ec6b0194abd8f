"""`resume` notices changed `env` and `data`."""

import hashlib
import json
import os
import shutil

import pytest

from tests.support.scripted import trains


def interrupt(scripted, *flags, **keys):
    scripted.job(**keys)
    scripted.script("a", [KeyboardInterrupt()], trains(1))
    assert scripted.compare(*flags).code == 130


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("NUM_PASSES", "3", "4"),
        ("MAX_TOKENS", "4096", "8192"),
        ("PAD_TOKEN", "left", "right"),
        ("USE_AUTH_TOKEN", "true", "false"),
        ("MODEL_KEY", "vit_base_patch16_224", "vit_large_patch16_224"),
        ("DATA_URL", "https://me:pass1@example.com/small", "https://me:pass1@example.com/big"),
    ],
)
def test_a_changed_setting_is_refused_whatever_its_name(scripted, name, before, after):
    interrupt(scripted, env={name: before, "SAME": "1"})
    scripted.job(env={name: after, "SAME": "1"})
    refused = scripted.resume()
    assert (refused.code, scripted.started()) == (2, "a0")
    assert f"the values of env ({name})" in refused.stderr
    assert scripted.resume("--allow-changed", name).code == 0


@pytest.mark.parametrize(
    ("name", "value"),
    [("HF_TOKEN", "hf_abcdef{}"), ("DB_PASSWORD", "123{}"), ("DB", "pg://me:pass{}@example.com")],
)
def test_a_renewed_credential_gives_a_warning_even_in_the_command(scripted, name, value):
    def keys(secret):
        return {"env": {name: secret}, "command": f"python train.py {secret}"}

    interrupt(scripted, **keys(value.format(1)))
    scripted.job(**keys(value.format(2)))
    done = scripted.resume()
    assert done.code == 0
    assert f"{name} has changed. It looks like a renewed credential" in done.stderr


def test_without_the_key_settings_are_still_checked_and_secrets_cannot_be(scripted, monkeypatch):
    monkeypatch.setattr("runner.execution.inputs.token_hex", lambda _: "ab")  # A fixed salt.
    interrupt(scripted, env={"NUM_PASSES": "3", "PASSWORD": "hunter2"})
    shutil.rmtree(scripted.root / "cache/device-runner/env-keys")
    scripted.job(env={"NUM_PASSES": "4", "PASSWORD": "hunter2"})
    assert "the values of env (NUM_PASSES)" in scripted.resume().stderr
    scripted.job(env={"NUM_PASSES": "3", "PASSWORD": "hunter3"})
    done = scripted.resume()
    assert done.code == 0
    assert "Cannot tell whether PASSWORD has changed" in done.stderr


def test_a_folder_of_the_first_release_resumes_with_the_checks_that_it_allows(scripted):
    keys = {"data": {"set": "../set"}, "command": "python train.py hunter2"}
    env = {"RATE": "1", "PASSWORD": "hunter2"}
    (scripted.root / "set").touch()
    interrupt(scripted, env=env, **keys)
    path = scripted.out / "comparison.json"
    stored = json.loads(path.read_text().replace("[secret PASSWORD]", "hunter2"))
    del stored["inputs"]
    text, salt = b'[["a", "RATE", "1"]]', stored["created"].encode()
    stored["env_digest"] = hashlib.pbkdf2_hmac("sha256", text, salt, 100_000, 4).hex()
    path.write_text(json.dumps(stored))

    scripted.job(env=env | {"RATE": "2"}, **keys)
    assert "the values of env (RATE)" in scripted.resume().stderr
    scripted.job(env=env, **keys)
    done = scripted.resume()
    assert done.code == 0
    assert "Cannot tell whether PASSWORD, set has changed" in done.stderr


def test_a_secret_that_set_gave_is_taken_from_the_environment(scripted):
    interrupt(scripted, "--set", "t=hunter2", env={"MY_TOKEN": "${t}"})
    assert "hunter2" not in (scripted.out / "comparison.json").read_text()
    assert "Export MY_TOKEN" in scripted.resume().stderr
    scripted.env["MY_TOKEN"] = "hunter2"
    assert scripted.resume().code == 0
    assert scripted.engines["a"].requests[-1].placement.env == {"MY_TOKEN": "hunter2"}


def overwrite(file):
    with file.open("r+b") as opened:
        opened.write(b"x")
    os.utime(file, (2, 2))


@pytest.mark.parametrize(
    ("size", "change", "code"),
    [
        (9, overwrite, 2),
        (9, lambda file: file.unlink(), 2),
        (9, lambda file: file.rename(file.with_name("renamed")), 2),
        (9, lambda file: file.with_name("added").touch(), 2),
        (9, lambda file: file.touch(), 0),
        (10**12, overwrite, 2),
        (10**12, lambda file: None, 0),
    ],
)
def test_changed_data_is_refused_without_reading_a_terabyte(scripted, size, change, code):
    file = scripted.root / "set/deep/part"
    file.parent.mkdir(parents=True)
    (file.parent / "loop").symlink_to(file.parents[1])
    file.touch()
    os.truncate(file, size)
    scripted.out = scripted.root / "set/results"
    interrupt(scripted, data={"images": "../set"})
    change(file)
    done = scripted.resume()
    assert (done.code, "the files of data (images)" in done.stderr) == (code, code == 2)
    assert scripted.resume("--allow-changed", "images").code == 0


def test_past_the_limit_a_new_file_still_shows_in_its_folders_time(scripted, monkeypatch):
    monkeypatch.setattr("runner.execution.inputs.MAX_LISTED_FILES", 2)
    monkeypatch.setattr("runner.execution.inputs.MAX_READ_FILES", 1)
    for name in "ab":
        (scripted.root / "set" / name).mkdir(parents=True)
        os.utime(scripted.root / "set" / name, (1, 1))
    interrupt(scripted, data={"images": "../set"})
    (scripted.root / "set/b/new").touch()
    assert scripted.resume().code == 2


def test_a_value_is_unchanged_even_if_a_later_release_takes_it_for_a_setting(scripted, monkeypatch):
    interrupt(scripted, env={"GLYPH_TOKEN": "learned"})
    monkeypatch.setattr("runner.execution.inputs.without_credentials", lambda _, value: value)
    assert scripted.resume().code == 0
