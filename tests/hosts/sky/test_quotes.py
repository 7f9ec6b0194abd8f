import os
import re

import pytest

from runner.errors import NotReadyError, UsageError
from runner.hosts.sky import Quote, quote
from runner.hosts.sky.command import failure_of, run_sky
from runner.job import Cloud
from tests.support.sky import table

T4 = Cloud({"accelerators": "T4"}, 1)


def withheld(sky, resources):
    quote(Cloud(resources, 1))
    return set(re.findall(r"(\w+)\.remote_identity=NO_UPLOAD", " ".join(sky.calls()[-1])))


def test_a_quote_is_the_chosen_row_and_rents_nothing(sky_program):
    assert quote(T4) == Quote(T4, "AWS us-east-1 g4dn.xlarge T4:1", 0.53)
    assert quote(Cloud({}, 1)).description == "AWS us-east-1 m6i.xlarge"
    assert sky_program.running() == []


def test_the_last_choice_of_a_dry_run_counts(sky):
    output = f"{table('Verda (FIN-01)', 'T4', 0.2)}\n{table('AWS (us-east-1)', 'T4', 0.6)}"
    sky.set(replies={"launch": [output, 0]})
    assert quote(T4).price_per_hour == 0.6


def test_a_refused_key_is_a_usage_error_in_skypilots_words(sky_program):
    with pytest.raises(UsageError, match="unsupported field 'colour'"):
        quote(Cloud({"colour": "red"}, 1))


@pytest.mark.parametrize(
    ("output", "status", "said"),
    [
        ("sky.exceptions.NoCloudAccessError: Run: \x1b[1msky check\x1b[0m", 1, "Run: sky check$"),
        ("sky.exceptions.ResourcesUnavailableError: None.\nTry: A10", 1, "None.\nTry: A10"),
        ("Segmentation fault", 139, "Segmentation fault"),
        ("Dryrun finished.", 0, "no price"),
        (table("AWS (us-east-1)", "T4", 0), 0, "no price"),
        (table("AWS (us-east-1)", "T4", float("nan")), 0, "no price"),
        (table("AWS (us-east-1)", "T4", 1).replace("COST ($)", "TIME (hr)"), 0, "no price"),
        (table("AWS (us-east-1)", "T4", 1).replace("vCPUs", "A   B"), 0, "no price"),
        (table("Kubernetes (lab)", "T4", 0), 0, "no VM with a Docker engine"),
        (table("RunPod (CA)", "T4", 0.3), 0, "no VM with a Docker engine"),
    ],
)
def test_without_a_usable_offer_the_machine_is_not_ready(sky, output, status, said):
    sky.set(replies={"launch": [output, status]})
    with pytest.raises(NotReadyError, match=said):
        quote(T4)


def test_without_sky_the_error_says_how_to_install_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(NotReadyError, match="pipx install 'skypilot"):
        quote(T4)


def test_sky_cannot_prompt_or_get_ctrl_c_and_reports_no_usage(sky_program):
    quote(T4)
    process = sky_program.get("last_process")
    assert process["session"] != os.getsid(0)
    assert (process["has_stdin"], process["usage_off"]) == (False, "1")


def test_a_sky_that_hangs_is_killed(sky_program):
    (sky_program.folder / "sky").write_text("#!/bin/sh\nsleep 100\n")
    answer = run_sky([], 0.01)
    assert (answer.ok, failure_of(answer)[0]) == (False, "TimeoutError")


def test_a_sky_that_cannot_start_says_why(sky_program):
    (sky_program.folder / "sky").write_text("#!/no/python\n")
    with pytest.raises(NotReadyError, match=r"`sky` cannot be started: .*No such file"):
        quote(T4)


def test_credentials_are_copied_only_where_a_vm_may_need_them_to_end_itself(sky):
    assert withheld(sky, {}) == {"aws", "gcp", "kubernetes", "ssh"}
    assert "azure" in withheld(sky, {"infra": "aws/us-east-1"})
    assert "azure" not in withheld(sky, {"infra": "Azure/eastus"})
    assert "azure" not in withheld(sky, {"infra": "aws", "any_of": [{}, {"infra": "azure"}]})


def test_the_users_own_remote_identity_stands(sky, tmp_path):
    (tmp_path / "config.yaml").write_text("aws: {remote_identity: narrow-role}\ngcp: {}")
    assert withheld(sky, {}) == {"gcp", "kubernetes", "ssh"}
