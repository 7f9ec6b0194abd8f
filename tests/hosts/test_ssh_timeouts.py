import pytest

from runner.hosts import ssh
from runner.hosts.base import Answer, EngineLost


def test_all_tries_to_reach_a_host_take_under_30_seconds_together(monkeypatch):
    timeouts = []

    def refuse(_argv, timeout_seconds, _env):
        timeouts.append(timeout_seconds)
        return Answer(255, "", "Permission denied (publickey).")

    monkeypatch.setattr(ssh, "run_command", refuse)
    with pytest.raises(EngineLost, match="cannot reach ssh://vm"), ssh.ssh_host("ssh://vm", 1):
        pass
    assert timeouts == [22, 5.5]
