import pytest

from tests.hosts.jobs import Gates
from tests.support import sshd


@pytest.fixture
def vm(daemon):
    with sshd.vm(daemon) as machine:
        yield machine


@pytest.fixture
def gates(vm):
    return Gates(vm)
