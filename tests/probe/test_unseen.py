"""Branches that a stopped run never reached, datasets that cache, and a length that is given."""

import itertools
import random
import threading
import types
from contextlib import suppress

import pytest

import runner_probe
from runner_probe.job import channel
from runner_probe.job.hooks import loop
from runner_probe.job.inferred.loops import Nest
from runner_probe.job.quick.branches import Branches
from runner_probe.job.quick.caches import find_cache
from runner_probe.job.quick.stopper import QuickOptions
from runner_probe.job.training import Interval
from tests.probe.harness import Events, stored_events
from tests.probe.loop_reading import run_script
from tests.probe.scripted import STARTED, FakeClock, Killed, ScriptedFit, capture

LOOP = """
    def evaluate():
        pass
    done, every = 0, 50
    for epoch in range(200):
        for batch in range(10):
            step()
            done += 1
            if done % 100 == 0:
                print(f"{done}: {float(done):.1f}", file=log)
            if done % 700 == 0 and str(done):
                evaluate()
        if epoch % every == 0:
            evaluate()
        if every < 0:
            evaluate()
        if epoch != 199:
            continue
        evaluate()
    """


def branches_of(folder, source, **names):
    log = types.SimpleNamespace(write=len)
    return run_script(folder, source, lambda: Branches.around_step(Nest(), None), log=log, **names)[
        0
    ]


def times(unseen):
    return {each["place"]: each["times"] for each in unseen}


def test_branches_that_do_work_and_have_not_run_are_named(tmp_path):
    branches = branches_of(tmp_path, LOOP)
    assert times(branches.unseen(5)) == {"train.py:10": 2, "train.py:12": 4, "train.py:16": 1}
    assert times(branches.unseen(800)) == {"train.py:16": 1}


def test_a_branch_that_ran_only_in_the_warmup_is_named(tmp_path):
    assert times(branches_of(tmp_path, LOOP).unseen(50, steady_from=20))["train.py:12"] == 3


def test_a_branch_in_a_loop_without_a_known_end_has_no_count(tmp_path):
    source = """
        for n, batch in enumerate(iter(range(3))):
            step()
            if n % 500 == 499:
                evaluate()
        """
    assert times(branches_of(tmp_path, source).unseen(10)) == {"train.py:3": None}


def test_a_branch_that_a_setting_turns_on_is_counted_once(tmp_path):
    source = """
        always = True
        for n in range(100):
            step()
            if str(n) == "best" or always:
                if n % 50 == 49:
                    save()
        """
    assert times(branches_of(tmp_path, source, save=int).unseen(10)) == {"train.py:5": 2}


def test_the_branch_that_is_running_tells_its_interval(tmp_path):
    source = """
        for epoch in range(20):
            for batch in range(10):
                step()
            if epoch % 5 == 0:
                intervals.append(found[0].interval_here())
        intervals.append(found[0].interval_here())
        """
    found, intervals = [], []
    names = {"found": found, "intervals": intervals}
    run_script(tmp_path, source, lambda: found.append(Branches.around_step(Nest(), None)), **names)
    assert intervals == [Interval(50, "train.py:4")] * 4 + [None]


def marked(folder, monkeypatch, source, total_steps=None):
    """Runs a loop that is marked with `runner_probe.epochs` under --quick, on a fake clock."""
    sent, clock = capture(monkeypatch), FakeClock()
    monkeypatch.setattr(channel, "ACTIVE", True)
    monkeypatch.setattr(loop, "Clock", lambda: clock)
    monkeypatch.setattr(loop, "quick_options", lambda: QuickOptions(2, total_steps=total_steps))
    monkeypatch.setattr(loop._Loop, "report_evidence", lambda *_: None)
    with suppress(Killed):
        run_script(folder, source, int, clock=clock, runner_probe=runner_probe)
    return Events(stored_events(sent, STARTED))


def test_the_branches_of_a_marked_loop_are_named_in_its_inner_loops_too(tmp_path, monkeypatch):
    source = """
        done = 0
        for epoch in runner_probe.epochs(range(200)):
            clock.time += 1
            for batch in range(10):
                done += 1
                if done % 1000 == 0:
                    evaluate()
            if epoch % 50 == 49:
                evaluate()
        """
    unseen = marked(tmp_path, monkeypatch, source).one("stop").unseen
    assert {each.place: each.times for each in unseen} == {"train.py:6": 2, "train.py:8": 4}


def test_total_steps_gives_a_length_to_a_marked_loop_that_logs_its_steps(tmp_path, monkeypatch):
    source = """
        for epoch in runner_probe.epochs(iter(range(30))):
            clock.time += 1
            runner_probe.log(steps=10)
        """
    events = marked(tmp_path, monkeypatch, source, total_steps=5000)
    assert len(events.all("epoch")) + events.one("stop").epochs_left == 500
    events = marked(tmp_path, monkeypatch, source.replace("steps=", "loss="), total_steps=5000)
    assert "log them as `steps`" in events.one("unstopped").reason


class Saver:
    every = 25

    def on_epoch_end(self, epoch, logs=None):
        if (epoch + 1) % self.every:
            return
        self.model.save("model.keras")


def test_the_branches_of_a_callback_are_counted_in_epochs():
    branches = Branches.of_callback(Saver().on_epoch_end, range(10, 100))
    assert list(times(branches.unseen(14)).values()) == [4]
    assert (bool(branches.unseen(15)), branches.unseen(30)) == (True, [])
    assert Branches.of_callback(print, range(9)).unseen(1) == []


class Decoded:
    """An item takes `first` seconds to make, and `later` seconds each time after that."""

    def __init__(self, clock, first=0.1, later=0.0, item=lambda index: [index]):
        self.clock, self.first, self.later, self.item, self.seen = clock, first, later, item, set()

    def __len__(self):
        return 400

    def __getitem__(self, index):
        self.clock.time += self.later if index in self.seen else self.first
        self.seen.add(index)
        return self.item(index)


def look(step_seconds=0.125, **keys):
    clock = FakeClock()
    return find_cache(Decoded(clock, **keys), 1, step_seconds, 2, clock.now)


def test_a_cache_is_seen_with_the_share_of_a_step_that_it_saves():
    assert look() == ("Decoded", pytest.approx(0.8), True)


def test_no_cache_is_seen_if_items_stay_slow_or_cost_little():
    assert (look(later=0.09), look(step_seconds=2)) == (None, None)


def test_fetches_that_other_work_holds_up_now_and_then_are_no_cache():
    clock, calls = FakeClock(), itertools.count()

    def item(index):
        clock.time += 0.02 if next(calls) % 3 == 0 else 0.0
        return [index]

    data = Decoded(clock, first=0.001, later=0.001, item=item)
    assert find_cache(data, 1, 0.125, 2, clock.now) is None


def test_fetches_that_use_up_random_numbers_or_items_are_not_harmless():
    stream = iter(range(1000))
    assert not look(item=lambda _: next(stream)).is_harmless
    assert not look(item=lambda _: random.random() > 2).is_harmless


def test_a_thread_that_reads_ahead_waits_and_the_class_is_left_as_it_was():
    clock, order, fetch = FakeClock(), [], Decoded.__getitem__
    reader = threading.Thread(target=lambda: data[0])

    def item(index):
        order.append(index)
        if len(order) == 1:
            reader.start()
            reader.join(0.02)

    data = Decoded(clock, item=item)
    find_cache(data, 1, 0.125, 2, clock.now)
    reader.join()
    assert (order[-1], Decoded.__getitem__) == (0, fetch)


def caching_fit(monkeypatch, steps, **keys):
    fit = ScriptedFit(20, steps, lambda epoch, _: 0.025 if epoch else 0.125, can_restart=False)
    data = Decoded(fit.clock, **keys)
    fit.traits["cached_data"] = lambda: (data, 1)
    return fit.run(capture(monkeypatch), QuickOptions(2))


def test_the_epoch_that_fills_a_cache_runs_whole_and_the_next_gives_the_pace(monkeypatch):
    events = caching_fit(monkeypatch, 400)
    stop = events.one("stop")
    seconds, steps = stop.stretches[-1].laps[-1]
    assert (len(events.all("epoch")), stop.unseen) == (1, ())
    assert seconds / steps == pytest.approx(0.025)


@pytest.mark.parametrize("keys", [{"steps": 4000}, {"steps": 400, "item": lambda _: object()}])
def test_a_cache_is_named_if_the_job_cannot_go_on_to_fill_it(monkeypatch, keys):
    events = caching_fit(monkeypatch, **keys)
    assert [each.kind for each in events.one("stop").unseen] == ["cache"]
    assert events.all("epoch") == []


def test_total_steps_replaces_the_epochs_of_a_fit(monkeypatch):
    quick = QuickOptions(2, total_steps=30_000)
    events = ScriptedFit(1000, 1000, 0.02).run(capture(monkeypatch), quick)
    assert events.one("stop").epochs_left == 30


def test_total_steps_is_not_rounded_far_to_whole_epochs(monkeypatch):
    events = ScriptedFit(3, 1000, 0.02).run(capture(monkeypatch), QuickOptions(2, total_steps=1500))
    assert events.all("stop") == []
    assert "no whole number of its epochs of 1000 steps" in events.one("unstopped").reason
