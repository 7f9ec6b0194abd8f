"""The secrets of `env` are in nothing that is stored or shown."""

import json
from base64 import b64decode

import pytest

from runner.engines.base import Ending
from runner.errors import NotReadyError, ResultsError
from runner.execution.masking import Masker
from runner.execution.secrets import secrets_in, without_credentials
from runner.job import Overrides, load_job
from runner.report import FORMATS
from runner.results.events import Epoch, Exit, Phase, Refusal
from runner_probe.supervisor import stream
from tests.support.scripted import crashes

TOKEN = "hf_aB3dE5gH7jK9mN1pQ"


def masker(work, **env):
    return Masker(load_job(work.job(env=env), Overrides()))


def stored(work):
    return "".join(path.read_text() for path in work.out.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    "setting",
    [
        *("TOKEN=1", "NUM_PASSES=3", "MAX_TOKENS=4096", "TOKENIZERS_PARALLELISM=false"),
        *("TOKENIZER=bert-base-uncased", "EOS_TOKEN=</s>", "MONITOR_KEY=val_accuracy"),
        *("KERAS_BACKEND=tensorflow", "DATA=/data/imagenet2012train", "POLICY=mixed_float16"),
        *("XLA_FLAGS=--xla_gpu_autotune_level=2", "DATA_URL=ssh://git@example.com/set"),
        *("STOP_TOKENS=the,and", "SEEN_TOKENS=1024,2048", "EXTRA_TOKENS=first,second"),
        *("VIT_CLASS_TOKEN=learned", "INITIALIZER_TOKEN=teapot"),
        *("PYTORCH_CUDA_ALLOC_CONF=max_split_size_mb:128", "MODEL=meta-llama/Llama-2-7b-hf"),
    ],
)
def test_a_setting_is_no_secret(setting):
    assert secrets_in(*setting.split("=", 1)) == set()


@pytest.mark.parametrize(
    ("setting", "secret"),
    [
        ("hf_token=abcd\n", "abcd"),
        ("PGPASSWORD=1234", "1234"),
        ("DB_PASS=letmein", "letmein"),
        ("AWS_SECRET_ACCESS_KEY=ab/cd+ef", "ab/cd+ef"),
        (f"LOGIN={TOKEN}", TOKEN),
        (f"AUTH_HEADER=Bearer {TOKEN}", TOKEN),
        ("DB=postgres://me:hunter2@example.com/x", "hunter2"),
        ("DATA=https://example.com/x?a=1&token=hunter2", "hunter2"),
        ("ARGS=--fast --api-key=hunter2", "hunter2"),
        ("DB_PW=hunter2", "hunter2"),
        ("AUTHORIZATION=Basic bWU6eW91", "Basic bWU6eW91"),
        ("HEADER=Bearer hunter22", "hunter22"),
        ("LOGIN=eyJhbGciOi.eyJzdWIiOiIx.Sfl_Kx-wRJ", "eyJhbGciOi.eyJzdWIiOiIx.Sfl_Kx-wRJ"),
        ("DATA=https://example.com/x?sv=2020&sig=ab%2Bcd%3D", "ab%2Bcd%3D"),
        (f"HUB_TOKENS={TOKEN},hf_other1", TOKEN),
    ],
)
def test_a_secret_is_told_by_its_name_or_its_look(setting, secret):
    assert secret in secrets_in(*setting.split("=", 1))


@pytest.mark.parametrize(("name", "kept"), [("https_proxy", ""), ("LOSS_PROXY", "fast")])
def test_only_a_proxy_of_the_network_has_no_effect_on_training(name, kept):
    assert without_credentials(name, "fast") == kept


def test_output_is_masked_alike_wherever_it_is_split(cli):
    mask = masker(cli, TOKEN="abab/ab", LONG_TOKEN="abab/abc", PASSWORD="1234", N="1")
    text = b"1 ababab/ab abab/abc abab%2Fab 1234 12345 abab"
    masked = b"1 ab[secret TOKEN] [secret LONG_TOKEN] [secret TOKEN] [secret PASSWORD] 12345 abab"
    for size in range(1, len(text) + 1):
        pieces = [text[at : at + size] for at in range(0, len(text), size)]
        *output, last = mask.messages([*pieces, Exit()])
        assert (b"".join(output), last) == (masked, Exit())
    assert mask.text("loss 0.1234") == "loss 0.1234"


def test_a_weak_password_changes_no_code_of_ours(cli):
    mask = masker(cli, PASSWORD="epoch", OTHER_PASSWORD="secret")
    assert mask.record(Epoch(seconds=1)) == Epoch(seconds=1)
    assert mask.text(mask.text("epoch")) == "[secret PASSWORD]"


def test_the_probe_does_not_cut_the_log_inside_a_secret(monkeypatch, capsys):
    monkeypatch.setattr(stream, "HEAD_BYTES", 10)
    monkeypatch.setattr(stream, "TAIL_BYTES", 10)
    sender = stream.Stream()
    for byte in f"head {TOKEN} middle {TOKEN} tail".encode():
        sender.output(bytes([byte]))
    sender.send_tail()
    sent = b"".join(b64decode(json.loads(line)["data"]) for line in capsys.readouterr().out.split())
    assert sent.decode() == f"head {TOKEN}\n[runner: 29 bytes of output left out]\ntail"


def test_a_secret_is_in_no_file_report_or_message(scripted):
    targets = {"a": {}, "b": {}, "c": {}, "d": {"cloud": {"accelerators": "T4"}}}
    scripted.job(
        command="python train.py --token ${token}",
        params={"token": TOKEN},
        env={"HF_TOKEN": "${token}", "NUM_PASSES": "3"},
        targets=targets,
    )
    events = [Phase(name=TOKEN, seconds=1), Epoch(seconds=1, metrics={TOKEN: 1})]
    scripted.script("a", [*events, *crashes(output=f"401 for {TOKEN} on pass 3")])
    scripted.script("b", [Refusal(cause=f"bad {TOKEN}"), Exit(code=1)])
    scripted.script("c", [Ending(probe_errors=TOKEN)])
    scripted.machines["T4"].hold_error = NotReadyError(f"the check printed {TOKEN}", TOKEN)

    shown = [scripted.compare("--verbose")]
    shown += [scripted.runner("report", scripted.out, "--format", format) for format in FORMATS]
    shown += [scripted.compare("--dry-run"), scripted.runner("compare", "job.yaml", "--dry-run")]
    scripted.out = scripted.root / "results"
    assert TOKEN[3:] not in stored(scripted) + "".join(d.stdout + d.stderr for d in shown)
    assert shown[0].log() == "401 for [secret HF_TOKEN] on pass 3\n"
    assert scripted.engines["a"].requests[0].command[-1] == TOKEN


def test_an_error_that_ends_the_comparison_is_masked(scripted):
    scripted.job(env={"HF_TOKEN": TOKEN})
    scripted.machines["here"].faults = [ResultsError(f"failed with {TOKEN}")]
    assert scripted.compare().stderr == "Error: failed with [secret HF_TOKEN]\n"


@pytest.mark.real
def test_verbose_shows_all_output_masked_while_the_log_stays_bounded(cli):
    script = """
        import os, time
        token = os.environ["HF_TOKEN"]
        print(token[:9], end="")
        time.sleep(0.3)
        print(token[9:])
        for number in range(8000):
            print(number, token, "x" * 1000)
    """
    cli.job(script, engine="process", env={"HF_TOKEN": TOKEN})
    done = cli.compare("--verbose")
    log = done.log()

    assert done.stderr.count("[secret HF_TOKEN]") == 8001
    assert TOKEN[:9] not in done.stderr + log
    assert len(log) < 5.1 * 2**20
    assert "bytes of output left out" in log
    assert log.splitlines()[-1].startswith("7999 [secret HF_TOKEN]")
