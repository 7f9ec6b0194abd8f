import pytest

from tests.job.samples import RUN


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("device: 0\ndeviceId: 1", ":3: deviceId and device are the same key"),
        ("deviceId: tpu", ":2: device: 'tpu' is not a device"),
        ("deviceid: 1", "did you mean 'deviceId'"),
        ("environment: {A: b}", "did you mean 'env'"),
        ("batch_size: 5", "goes under `params`"),
        ("engine: dokcer", "did you mean 'docker'"),
        ("xla: ture", "did you mean 'true'"),
        ("precision: half", "float, double, mixed"),
        ("repeats: 0", "from 1 to"),
        ("cpus: 1.5", "not a whole number"),
        ("memory: 8", "such as 512m or 8g"),
        ("timeout: 0s", "above zero"),
        ("timeout: 1:30", "such as 90s"),
        ("price_per_hour: .nan", "not a price"),
        ("price_per_hour: -1", "not a price"),
        ("python: 3", "such as 3.11"),
        ("python: 2.7", "too old"),
        ("image: tf:${version}", "only in command, params, env and settings"),
        ("epoch_pattern: '('", "not a regular expression"),
        ("epoch_pattern: '(?<seconds>.+)'", "(?P<seconds>"),
        ("epoch_pattern: '.*'", "matches an empty line"),
        ("epoch_pattern: '(?P<second>.+)s'", "did you mean 'seconds'"),
        ('epoch_pattern: "\\bEpoch"', "single quotes"),
        ('epoch_pattern: "Epoch \\d"', "single quotes"),
        ("outputs: [ok, ../up]", "inside the job's folder"),
        ("outputs: /etc/passwd", "inside the job's folder"),
        ("targets: [cpu, gpu]\nbaseline: fast", "expected `name: value`"),
        ("targets: {a: cpu}\nbaseline: a", "{device: cpu}"),
        ("targets: {}", "at least one"),
        ("params: {a b: 1}", "cannot name a param"),
        ("params: {a: }", "the value is missing"),
        ("sweep: {a: 1}", "expected a list"),
        ("sweep: {a: []}", "at least one value"),
        ("sweep: {a: [1, 1]}", "listed twice"),
    ],
)
def test_a_bad_setting_is_one_mistake_that_says_what_to_write(mistake, text, said):
    assert said in mistake(RUN + text)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("comand: python train.py", "did you mean 'command'"),
        ("name: x", "command is missing"),
        ("command: python train.py ${a}\nparams: {a: [1]}", "expected one value"),
        ("command: python train.py ${a}\nparams: [a]", "expected `name: value`"),
        ("command: a ${b} | c\nsweep: {b: [1, 2]}", "no shell"),
        ("targets: {a: {command: ls}, b: {}}", "'b' has no command"),
    ],
)
def test_what_follows_from_a_mistake_is_not_listed_too(mistake, text, said):
    assert said in mistake(text)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), ("90s", 90), ("10 min", 600), ("2H", 7200), ("1m 30s", 90), ("500ms", 0.5)],
)
def test_a_timeout_takes_the_usual_units(load, text, seconds):
    assert load(f"{RUN}timeout: {text}").timeout_seconds == seconds


@pytest.mark.parametrize("text", ["8g", "8G", "8 GB", "8GiB", "8Gi", "8192m", "8589934592"])
def test_memory_units_are_binary_as_in_docker(load, text):
    assert load(f"{RUN}memory: {text}").targets[0].memory_bytes == 8 * 2**30


def test_a_message_carries_no_escape_codes(mistake):
    assert "\\x1b[31m" in mistake(RUN + 'engine: "\\e[31m"')
