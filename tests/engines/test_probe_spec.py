import json
from dataclasses import fields

from runner.engines.base import ProbeSpec
from runner_probe.supervisor.spec import Spec

KEYS = {field.name for field in fields(ProbeSpec)}


def test_the_probe_reads_every_key_of_the_hosts_spec_and_no_other(tmp_path):
    flags = {field.name: True for field in fields(ProbeSpec) if field.type is bool}
    written = ProbeSpec(**{key: f"/{key}" for key in KEYS} | flags).to_json()
    (tmp_path / "spec.json").write_text(written)
    assert vars(Spec(str(tmp_path / "spec.json"))) == json.loads(written)
