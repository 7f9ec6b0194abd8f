from types import SimpleNamespace

import pytest

from runner.engines import container
from runner.engines.container import Reconnect
from runner.hosts.base import EngineLost


@pytest.fixture
def link(monkeypatch):
    """An engine that answers from the time `back_at`, on a clock that only pauses move."""
    link = SimpleNamespace(now=0, back_at=0, said=[])

    def pause(seconds):
        link.now += seconds

    def request():
        if link.now < link.back_at:
            raise EngineLost("silent")
        return "answer"

    monkeypatch.setattr(container, "pause", pause)
    monkeypatch.setattr(container, "time", SimpleNamespace(monotonic=lambda: link.now))
    host = SimpleNamespace(name="vm", reconnect_seconds=60)
    link.reconnect = Reconnect(host, SimpleNamespace(warn=link.said.append, note=link.said.append))
    link.ask = lambda: link.reconnect.retry(request)
    return link


def test_an_engine_that_answers_is_not_waited_for(link):
    assert (link.ask(), link.now, link.said) == ("answer", 0, [])


def test_an_engine_that_comes_back_in_time_is_reattached(link):
    link.back_at = 60
    assert (link.ask(), link.now, link.reconnect.exhausted) == ("answer", 60, False)
    assert [text.split()[0] for text in link.said] == ["Lost", "Reattached"]


def test_an_engine_that_stays_away_is_waited_for_only_once(link):
    link.back_at = 1000
    for _ in range(2):
        with pytest.raises(EngineLost, match="did not come back"):
            link.ask()
        assert (link.now, link.reconnect.exhausted, len(link.said)) == (61, True, 1)
