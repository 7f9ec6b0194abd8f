"""`device: [0, 1]`, `device: all`, `gpus` and `${gpus}`."""

import pytest

COMMAND = "command: python train.py ${gpus}\n"


def devices(job):
    return {target.name: target.device.text for target in job.targets}


def last_words(job):
    return {name: launch.command[-1] for name, launch in job.cases[0].launches.items()}


@pytest.mark.parametrize(
    ("keys", "device", "count"),
    [
        ("device: [1, 'cuda:0']", "1,0", "2"),
        ("device: [3]", "3", "1"),
        ("device: 0,1,2", "0,1,2", "3"),
        ("gpus: 4", "4gpus", "4"),
        ("gpus: 2\ndevice: all", "2gpus", "2"),
        ("gpus: 2\ndevice: [2, 3]", "2,3", "2"),
        ("gpus: 2\ndevice: [1, 2, 3]", "2gpus of 1,2,3", "2"),
    ],
)
def test_the_cpu_is_compared_with_the_gpus_of_the_top_level(load, keys, device, count):
    job = load(COMMAND + keys)
    assert devices(job) == {"cpu": "cpu", "gpu": device}
    assert last_words(job) == {"cpu": "0", "gpu": count}


def test_the_jobs_count_reaches_only_targets_that_name_no_device(load):
    targets = "{cpu: {}, a: {}, b: {device: 1}, c: {gpus: null}, gpu1: {gpus: 4}, d: {device: gpu}}"
    job = load(f"{COMMAND}gpus: 2\ntargets: {targets}")
    assert list(devices(job).values()) == ["cpu", "2gpus", "1", "auto", "4gpus", "2gpus"]


def test_the_flag_takes_lists_counts_and_all(load):
    job = load(COMMAND, devices=("1gpu", "2gpus", "0,1", "all"))
    assert devices(job) == {"1gpu": "1gpu", "2gpus": "2gpus", "gpu0+gpu1": "0,1", "all-gpus": "all"}


@pytest.mark.parametrize("device", ["all", "auto"])
def test_a_count_that_depends_on_the_machine_is_filled_in_later(load, device):
    text = "command: python train.py ${n}\nparams: {n: 'x${gpus}'}\nenv: {N: '${gpus}'}\ndevice: "
    launch = load(text + device).cases[0].launches["gpu"]
    assert launch.command[-1] == "x${gpus}"
    assert (launch.with_gpus(8).command[-1], launch.with_gpus(8).env) == ("x8", {"N": "8"})


@pytest.mark.parametrize(
    ("text", "overrides", "word"),
    [
        (COMMAND + "params: {gpus: seven}", {}, "seven"),
        (COMMAND + "sweep: {gpus: [seven, 8]}", {}, "seven"),
        (COMMAND, {"params": {"gpus": "seven"}}, "seven"),
        ("command: python train.py $${gpus}", {}, "${gpus}"),
    ],
)
def test_a_jobs_own_gpus_is_left_alone(load, text, overrides, word):
    launches = load(text, **overrides).cases[0].launches.values()
    assert [launch.with_gpus(1).command[-1] for launch in launches] == [word, word]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("device: [cpu, 0]", "give each its own target"),
        ("device: []", "such as [0, 1]"),
        ("device: [0, 'cuda:0']", "GPU 0 is listed twice"),
        ("gpus: 0", "not a whole number from 1"),
        ("gpus: 2\ndevice: 0", "asks for 2 GPUs, and `device` names only 1"),
        ("gpus: 2\ndevice: cpu", "cannot go with `device: cpu`"),
        ("targets: {a: {gpus: 2, device: cpu}}", "cannot go with `device: cpu`"),
    ],
)
def test_a_choice_that_cannot_be_met_is_refused(mistake, keys, message):
    assert message in mistake(COMMAND + keys)
