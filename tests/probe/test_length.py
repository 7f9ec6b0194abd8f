"""The planned length is read in a script's first step, and compared with what the script does."""

import pytest

from runner_probe.job.inferred.loops import Nest
from runner_probe.job.inferred.passes import Pass
from runner_probe.job.quick.length import planned_length
from tests.probe.loop_reading import run_script

KNOWN = {
    "nested ranges": """
        for epoch in range(1, 4):
            for i in range(0, 100, 8):
                step()
        """,
    "enumerate and zip": """
        xs, ys = [[0]] * 9, [[1]] * 7
        for epoch in range(3):
            pairs = enumerate(zip(xs, ys), 1)
            for i, (x, y) in pairs:
                step()
        """,
    "a flag that the loop sets": """
        n, done = 0, False
        while not done:
            step()
            n += 1
            done = n >= 9
        """,
    "across calls": """
        import argparse
        def train(args, data, epoch):
            for index, batch in enumerate(data):
                step()
                if index % args.log_interval == 0:
                    if args.dry_run:
                        break
        def main():
            args = argparse.Namespace(epochs=4, log_interval=10, dry_run=False)
            for epoch in range(1, args.epochs + 1):
                train(args, [[0]] * 25, epoch)
        main()
        """,
    "while on a counter": """
        n, config = 0, {"steps": 37}
        while n < config["steps"]:
            step()
            n += 1
        """,
    "break on a counter, resumed": """
        iteration, last = 500, 620
        while True:
            for micro in range(4):
                pass
            step()
            iteration += 1
            if iteration > last:
                break
        """,
    "a limit inside the epochs": """
        done = 0
        for epoch in range(100):
            for i, batch in enumerate(range(10)):
                step()
                done += 1
                if done >= 35:
                    break
            for i, batch in enumerate(iter([1, 2])):
                if i == 1:
                    break
            if done >= 35:
                break
        """,
    "a limit that leaves only the inner loop": """
        done = 0
        for epoch in range(10):
            for batch in range(10):
                step()
                done += 1
                if done >= 35:
                    break
        """,
    "a limit that is turned off": """
        done, most = 0, -1
        for epoch in range(3):
            for batch in range(10):
                step()
                done += 1
                if most > 0 and done >= most:
                    raise SystemExit
        """,
    "a counter that is passed and returned": """
        def train(done, most):
            for batch in range(10):
                loss = step()
                done += 1
                if done == most:
                    return loss, done
            return loss, done
        done = 0
        for epoch in range(50):
            loss, done = train(done, 44)
            if done == 44:
                break
        """,
    "a counter in an object": """
        class Trainer:
            count, most = 0, 23
            def update(self):
                step()
                self.count += 1
            def run(self):
                while self.count < self.most:
                    self.update()
        Trainer().run()
        """,
    "accumulation": """
        data = [[0]] * 22
        for epoch in range(3):
            for i, batch in enumerate(data):
                if (i + 1) % 4 == 0 or i + 1 == len(data):
                    step()
        """,
    "accumulation with continue": """
        seen = 0
        for epoch in range(3):
            for i in range(10):
                seen += 1
                if seen % 4:
                    continue
                step()
        """,
    "resumed inside an epoch": """
        for epoch in range(2, 5):
            for i in range(10):
                if epoch == 2 and i < 6:
                    continue
                step()
        """,
    "phases": """
        data = {"train": [[0]] * 9, "val": [[0]] * 4}
        for epoch in range(3):
            for phase in ["train", "val"]:
                for batch in data[phase]:
                    if phase == "train":
                        step()
        """,
    "epochs that grow": """
        def train(size):
            for i in range(size):
                step()
        for epoch in range(1, 5):
            train(epoch * 3)
        """,
    "shuffled arrays": """
        import numpy as np
        x = np.zeros((50, 2))
        for epoch in range(3):
            x = x[np.random.permutation(len(x))]
            batches = int(np.ceil(x.shape[0] / 8))
            for i in range(batches):
                step()
        """,
    "a loader whose length is a formula": """
        class Loader:
            rows, size = 50, 8
            @property
            def batches(self):
                return self.rows // self.size
            def __len__(self):
                return self.batches
            def __iter__(self):
                return iter(range(6))
        loader = Loader()
        for epoch in range(3):
            for batch in loader:
                step()
        """,
    "passes over an iterator until a limit": """
        def batches():
            yield from range(7)
        done = 0
        while done < 30:
            for batch in batches():
                step()
                done += 1
                if done >= 30:
                    break
        """,
    "a generator with one loop": """
        import numpy as np
        def batches(rng, rows, size=8):
            order = rng.permutation(len(rows))
            for start in range(0, len(order), size):
                yield order[start : start + size]
        rows = np.zeros((50, 2))
        for epoch in range(3):
            for n, batch in enumerate(batches(np.random.default_rng(epoch), rows)):
                step()
        """,
    "count and exit": """
        import itertools, sys
        for n in itertools.count(1):
            step()
            if n == 12:
                sys.exit()
        """,
    "all the optimizers in turn": """
        import types
        optimizers = [types.SimpleNamespace(step=step), types.SimpleNamespace(step=int)]
        for n in range(12):
            for optimizer in optimizers:
                optimizer.step()
        """,
    "several statements on a line": """
        def train(size):
            for i in range(size):
                step()
        size = 2
        for epoch in range(4):
            train(size); size *= 2
        """,
    "a variable that two loops ignore": """
        batches = [(0, 1), (2, 3)]
        for epoch in range(3):
            for _ in range(4):
                for x, _ in batches:
                    step()
        """,
    "functions that change other things": """
        class Meter:
            size = 0
            def add(self, value):
                if value is None:
                    raise ValueError
                self.size += 1
                history.append(value)
        class Settings:
            size = 7
        meter, settings, history = Meter(), Settings(), []
        for epoch in range(3):
            for i in range(settings.size):
                step()
                meter.add(i)
        """,
    "saving and a time limit that are turned off": """
        import time
        every, is_timed = None, False
        for n in range(30):
            step()
            if isinstance(every, int):
                if n % every == 0:
                    save()
            if time.time() > 60 and is_timed:
                break
        """,
}

UNKNOWN = {
    "a time limit": """
        import time
        end = time.time() - 1
        for n in range(1000):
            step()
            if time.time() > end:
                break
        """,
    "a counter that another function raises": """
        class State:
            n = 0
        def count():
            state.n += 1
        state = State()
        for epoch in range(100):
            for i in range(10):
                step()
                count()
            if state.n >= 30:
                break
        """,
    "a flag that another function sets": """
        def check():
            global stop
            stop = True
        stop = False
        for n in range(100):
            step()
            check()
            if stop:
                break
        """,
    "a limit that a function checks": """
        import sys
        def check(n):
            if n == 5:
                sys.exit()
        for n in range(100):
            step()
            check(n)
        """,
    "a budget of tokens": """
        tokens = 0
        for n in range(1000):
            step()
            tokens += sum([n])
            if tokens > 50:
                break
        """,
    "a step on a condition": """
        for n in range(100):
            if str(n).endswith("0"):
                step()
        """,
    "folds": """
        for fold in range(3):
            for epoch in range(2):
                for i in range(5):
                    step()
        """,
    "a new optimizer in each turn": """
        Adam = int
        for seed in range(3):
            optimizer = Adam()
            for i in range(5):
                step()
        """,
    "layers that train in turn": """
        class Layer:
            update = staticmethod(step)
            def train(self):
                for n in range(5):
                    self.update()
        for layer in [Layer(), Layer()]:
            layer.train()
        """,
    "a second phase": """
        def train():
            for i in range(5):
                step()
        for epoch in range(2):
            train()
        for epoch in range(20):
            train()
        """,
    "two ways to train": """
        def warm_step():
            step()
        def full_step():
            step()
        for n in range(20):
            if n < 5:
                warm_step()
            else:
                full_step()
        """,
    "episodes": """
        for episode in range(5):
            for t in range(1000):
                step()
                done = str(t) == "3"
                if done:
                    break
        """,
    "an iterator that ends the loop": """
        batches = iter(range(5))
        for n in range(1000):
            try:
                next(batches)
            except StopIteration:
                break
            step()
        """,
    "a generator": """
        for batch in (x for x in range(5)):
            step()
        """,
    "a limit beyond the epochs of a generator": """
        done = 0
        for epoch in range(2):
            for batch in iter(range(5)):
                step()
                done += 1
                if done >= 50:
                    raise SystemExit
        """,
    "a generator that skips items": """
        def batches():
            for n in range(9):
                if n % 2:
                    yield n
        for batch in batches():
            step()
        """,
    "a comprehension": """
        for epoch in range(3):
            [step() for _ in range(5)]
        """,
    "a list that grows": """
        data = [0] * 5
        for epoch in range(4):
            for x in data:
                step()
            data.extend([0] * 5)
        """,
    "a list that is filled for each step": """
        held = []
        for n in range(100):
            held.append(n)
            if len(held) == 10:
                step()
                held = []
        """,
    "a loader that grows": """
        class Loader:
            size = 5
            def __len__(self):
                return self.size
            def __iter__(self):
                return iter(range(self.size))
            def grow(self):
                self.size *= 2
        loader = Loader()
        for epoch in range(4):
            for batch in loader:
                step()
            loader.grow()
        """,
    "a batch size that a function raises": """
        def adjust(settings):
            settings["batch"] *= 2
        config = {"batch": 2}
        for epoch in range(4):
            for start in range(0, 64, config["batch"]):
                step()
            adjust(config)
        """,
    "a flag of any name that a function clears": """
        def check(n):
            global running
            running = n < 5
        running = True
        for n in range(100):
            step()
            check(n)
            if not running:
                break
        """,
    "an exception that ends the training": """
        class Finished(Exception):
            pass
        class Limit:
            def __call__(self, n):
                self.check(n)
            def check(self, n):
                if n == 12:
                    raise Finished
        limit = Limit()
        try:
            for n in range(100):
                step()
                limit(n)
        except Finished:
            pass
        """,
    "an exit that is raised on a condition": """
        for n in range(100):
            step()
            if str(n) == "5":
                raise SystemExit
        """,
    "a limit on the number of losses": """
        losses = []
        for n in range(100):
            losses.append(step())
            if len(losses) >= 30:
                break
        """,
    "two functions that train in each epoch": """
        def first():
            for n in range(5):
                step()
        def second():
            for n in range(7):
                step()
        for epoch in range(3):
            first()
            second()
        """,
    "a training that yields": """
        def train():
            for n in range(1000):
                yield step()
        steps = train()
        for n in range(10):
            next(steps)
        """,
    "counters that are swapped": """
        a, b = 0, 1
        while a < 100:
            step()
            a, b = b, a + b
        """,
    "a limit that passes through a decorator": """
        def logged(function):
            def call(*args):
                return function(*args)
            return call
        @logged
        def train(epoch):
            for n in range(10):
                step()
                if epoch == 3:
                    raise SystemExit
        for epoch in range(9):
            train(epoch)
        """,
}


def read(folder, source, reading=None, **names):
    return run_script(folder, source, lambda: planned_length(Nest(), reading), **names)


@pytest.mark.parametrize("name", KNOWN)
def test_the_length_is_what_the_script_then_does(tmp_path, name):
    length, steps = read(tmp_path, KNOWN[name])
    assert (length.steps, length.caveats) == (steps, [])


@pytest.mark.parametrize("name", UNKNOWN)
def test_a_length_that_the_source_does_not_tell_is_unknown(tmp_path, name):
    assert read(tmp_path, UNKNOWN[name])[0] is None


def test_the_epochs_and_the_lines_of_the_loops_are_given(tmp_path):
    length, _ = read(tmp_path, KNOWN["across calls"])
    assert length == (100, 25, 4, "the loops at train.py:10 and 3", [])


def test_epochs_are_not_given_if_a_limit_may_end_them(tmp_path):
    length, _ = read(tmp_path, KNOWN["a limit inside the epochs"])
    assert length[:3] == (35, 10, None)


@pytest.mark.parametrize("data", ["iter(range(5))", "make(epoch)", "next(shards)", "data[1:]"])
def test_only_the_epochs_are_known_if_their_length_is_not(tmp_path, data):
    source = f"""
        data, shards = [0] * 9, iter([[0], [0, 0], [0]])
        for epoch in range(3):
            data = {data}
            for batch in data:
                step()
        """
    length, _ = read(tmp_path, source, make=lambda epoch: [0] * (epoch + 1))
    assert length[:3] == (None, None, 3)
    assert length.source.endswith("if all epochs are equally long")


def test_early_stopping_is_a_caveat(tmp_path):
    source = """
        best, patience = 1.0, 0
        for epoch in range(50):
            for i in range(4):
                step()
            loss = float(str(2))
            patience = 0 if loss < best else patience + 1
            if epoch > 1 and patience >= 3:
                break
        """
    length, _ = read(tmp_path, source)
    assert (length.steps, length.caveats) == (200, ["early-stopping"])


def test_a_range_beside_an_iterator_is_an_upper_bound(tmp_path):
    source = """
        for n, batch in zip(range(10, 40), iter(int, 1)):
            step()
        """
    length, steps = read(tmp_path, source)
    assert (length.steps, length.caveats) == (steps, ["data-may-end"])


def test_none_of_the_scripts_code_is_called(tmp_path):
    source = """
        class Spy:
            def __len__(self):
                calls.append("len")
                return 2
            def __iter__(self):
                return iter([1, 2])
            def __getattr__(self, name):
                calls.append(name)
                return 3
            def __eq__(self, other):
                calls.append("eq")
        spy = Spy()
        for epoch in range(2):
            for batch in spy:
                step()
                if epoch > 5 and (spy == 1 or spy.limit or len(spy)):
                    break
        """
    calls = []
    read(tmp_path, source, calls=calls)
    assert calls == []


def test_the_length_of_the_loader_that_is_being_read_is_used(tmp_path):
    class Loader:
        def __iter__(self):
            return iter(range(6))

    loader = Loader()
    source = """
        for epoch in range(3):
            for batch in loader:
                step()
        """
    length, steps = read(tmp_path, source, Pass("DataLoader", id(loader), 6, 0.0), loader=loader)
    assert length.steps == steps == 18
