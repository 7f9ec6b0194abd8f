"""The job key `settings`: its values, its layers, its params and what it cannot go with."""

import pytest

from runner.execution.manifest import manifest_of
from runner.job import Overrides
from tests.job.samples import RUN


def settings(job, case=0):
    return {target.name: job.settings_of(target, job.cases[case]) for target in job.targets}


def test_a_target_adds_to_the_settings_of_the_job_and_can_drop_them(load):
    job = load(
        RUN + "settings: {threads: 2, autocast: BF16}\n"
        "targets:\n"
        "  same:\n"
        "  more: {settings: {threads: 4, tf32: yes, loader_workers: 0}}\n"
        "  less: {settings: {autocast: null}}\n"
        "  none: {settings: null}\n"
    )
    assert settings(job) == {
        "same": {"threads": 2, "autocast": "bf16"},
        "more": {"threads": 4, "autocast": "bf16", "tf32": True, "loader_workers": 0},
        "less": {"threads": 2},
        "none": {},
    }


def test_a_sweep_and_a_flag_reach_a_setting(load):
    text = RUN + "device: cpu\nsettings: {threads: 1, loader_workers: '${n}'}\nsweep: {n: [0, 2]}"
    job = load(text)
    assert [settings(job, case)["cpu"]["loader_workers"] for case in (0, 1)] == [0, 2]
    stored = manifest_of(job, Overrides(), False, None)
    assert stored.targets["cpu"].settings == {"threads": 1}
    assert stored.cases[1].launches["cpu"].settings == {"loader_workers": 2}
    assert settings(load(text, params={"n": "3"}))["cpu"]["loader_workers"] == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("settings: {loader_worker: 2}", "is not a setting; did you mean 'loader_workers'?"),
        ("settings: {threads: 0}", "settings.threads: '0' is not a whole number from 1"),
        ("settings: {autocast: fp8}", "'fp8' is not one of bf16, fp16, true, false"),
        ("settings: {compile: 2}", "settings.compile: '2' is not true or false"),
        ("settings: [compile]", "expected `name: value` entries"),
        ("settings: {threads: '${n}'}", "'${n}' is not a param"),
        ("settings: {threads: '${n}'}\nsweep: {n: [1, many]}", "'many' is not a whole number"),
        ("loader_workers: 2", "'loader_workers' is a setting: move it under `settings`"),
        (
            "precision: double\nsettings: {autocast: true}",
            "`autocast: true` cannot go with `precision: double`; keep one",
        ),
        (
            "settings: {autocast: false}\ntargets: {a: {precision: mixed}}",
            "`autocast: false` cannot go with `precision: mixed`",
        ),
        (
            "xla: true\nsettings: {compile: '${on}'}\nsweep: {'on': [true, false]}",
            "`compile: false` cannot go with `xla: true`",
        ),
    ],
)
def test_a_bad_setting_is_one_mistake(mistake, text, message):
    assert message in mistake(RUN + text)


def test_settings_that_agree_with_precision_and_xla_are_taken(load):
    job = load(RUN + "precision: mixed\nxla: true\nsettings: {autocast: fp16, compile: true}")
    assert settings(job)["cpu"] == {"autocast": "fp16", "compile": True}
