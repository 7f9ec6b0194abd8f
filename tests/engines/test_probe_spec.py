import json
import re
from dataclasses import fields
from pathlib import Path

from runner.engines.base import ProbeSpec
from runner_probe.supervisor.spec import Spec

KEYS = {field.name for field in fields(ProbeSpec)}
ROOT = Path(__file__).parents[2]


def test_the_probe_reads_every_key_of_the_hosts_spec_and_no_other(tmp_path):
    flags = {field.name: True for field in fields(ProbeSpec) if field.type is bool}
    written = ProbeSpec(**{key: f"/{key}" for key in KEYS} | flags).to_json()
    (tmp_path / "spec.json").write_text(written)
    assert vars(Spec(str(tmp_path / "spec.json"))) == json.loads(written)


def test_the_docs_describe_every_key():
    text = (ROOT / "docs/probe-protocol.md").read_text()
    table = text.partition("SPEC is a JSON file")[2].partition("\n## ")[0]
    first_column = " ".join(re.findall(r"^\|([^|]*)\|", table, re.MULTILINE))
    assert set(re.findall(r"`(\w+)`", first_column)) == KEYS
