"""PyTorch loops as people write them. On the fake clock a batch takes 1 s, and its forward 3 s."""

import copy
import gc
import io
import itertools
import pickle
import threading
import weakref
from unittest import mock

import torch
from paced import in_milliseconds, run_cases, sleep
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import runner_probe
from runner_probe.job.hooks.torch import compiler

CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


class Net(nn.Module):
    def __init__(self, seconds=3):
        super().__init__()
        self.layer, self.seconds = nn.Linear(2, 1), seconds

    def forward(self, x):
        sleep(self.seconds)
        return self.layer(x)


def collate(items):
    sleep(1)
    return torch.stack([x for (x,) in items])


def loader(samples=38):
    return DataLoader(TensorDataset(torch.ones(samples, 2)), 4, collate_fn=collate)


def get_batch():
    sleep(1)
    return torch.ones(4, 2)


def setup():
    model = Net()
    return model, torch.optim.SGD(model.parameters(), 0.01)


def step(model, optimizer, x):
    optimizer.zero_grad()
    loss = model(x).square().mean()
    loss.backward()
    optimizer.step()
    return loss.item()


def evaluate(model, batches):
    model.eval()
    with torch.no_grad():
        for x in batches:
            model(x)
    model.train()


@case
def with_validation():
    model, optimizer = setup()
    train, validation, losses = loader(), loader(12), []
    next(iter(train))
    evaluate(model, validation)
    for _epoch in range(3):
        losses.append([step(model, optimizer, x) for x in train])
        evaluate(model, validation)
        sleep(7)
    evaluate(model, loader(100))
    return losses


@case
def validation_without_no_grad():
    model, optimizer = setup()
    for _ in range(3):
        for x in loader():
            step(model, optimizer, x)
        for x in loader(12):
            model.layer(x)
            sleep(3)


@case
def passes_until_a_step_limit():
    model, optimizer = setup()
    batches, steps = loader(), 0
    while steps < 35:
        for x in batches:
            step(model, optimizer, x)
            steps += 1
            if steps == 35:
                break


@case
def epochs_until_a_step_limit():
    model, optimizer = setup()
    for epoch in range(9):
        for index, x in enumerate(loader()):
            step(model, optimizer, x)
            if (epoch, index) == (3, 8):
                return


@case
def epochs_without_a_loader():
    model, optimizer = setup()
    epochs = 3
    for _e in range(epochs):
        for _ in range(10):
            step(model, optimizer, get_batch())
        sleep(7)


@case
def epochs_of_an_endless_loader():
    model, optimizer = setup()
    train = loader(16)
    batches, epoch = (x for _ in itertools.count() for x in train), 0
    while epoch < 3:
        for _ in range(10):
            step(model, optimizer, next(batches))
        epoch += 1


@case
def no_epochs():
    model, optimizer = setup()
    for index in range(40):
        if index % 10 == 9:
            evaluate(model, [get_batch(), get_batch()])
        if index == 25:
            torch.save(Slow(), io.BytesIO())
        step(model, optimizer, get_batch())


@case
def next_batch_before_backward():
    model, optimizer = setup()
    x = get_batch()
    for _ in range(40):
        loss = model(x).sum()
        x = get_batch()
        loss.backward()
        optimizer.step()


@case
def variable_reused_for_the_result():
    model, optimizer = setup()
    for _ in range(40):
        x = get_batch()
        x = model(x)
        x.sum().backward()
        optimizer.step()


class Slow:
    def __reduce__(self):
        sleep(50)
        return int, ()


@case
def cycled():
    model, optimizer = setup()
    for x in itertools.islice(itertools.cycle(loader(16)), 40):
        step(model, optimizer, x)


@case
def new_iterator_each_step():
    model, optimizer = setup()
    batches = loader()
    for _ in range(40):
        step(model, optimizer, next(iter(batches)))


@case
def two_loaders():
    model, optimizer = setup()
    for _epoch in range(3):
        for x, y in zip(loader(), loader(400), strict=False):
            step(model, optimizer, torch.cat([x, y]))


@case
def read_ahead():
    def ahead(batches):
        iterator = iter(batches)
        held = next(iterator)
        for batch in iterator:
            yield held
            held = batch
        yield held

    model, optimizer = setup()
    for _ in range(3):
        for x in ahead(loader()):
            step(model, optimizer, x)


@case
def accumulation():
    model, optimizer = setup()
    for _epoch in range(3):
        for index, x in enumerate(loader(48)):
            (model(x).sum() * 0 + 0.25).backward()
            if index % 4 == 3:
                optimizer.step()


@case
def accumulation_across_epochs():
    model, optimizer = setup()
    batches = itertools.count(1)
    for _epoch in range(4):
        for x in loader(40):
            model(x).sum().backward()
            if next(batches) % 4 == 0:
                optimizer.step()
        evaluate(model, loader(12))


def train_gan(batches):
    (critic, for_critic), (generator, for_generator) = setup(), setup()
    for _epoch in range(3):
        for x in batches():
            with torch.no_grad():
                generator(x)
            step(critic, for_critic, x)
            step(generator, for_generator, x)


@case
def gan():
    train_gan(loader)


@case
def gan_without_a_loader():
    train_gan(lambda: (get_batch() for _ in range(10)))


@case
def folds():
    def fold():
        model, optimizer = setup()
        for _epoch in range(2):
            for x in loader():
                step(model, optimizer, x)
        return weakref.ref(model.layer.weight)

    weights = [fold() for _ in range(3)]
    gc.collect()
    return [weight() is None for weight in weights]


@case
def models_made_beforehand():
    for model, optimizer in [setup() for _ in range(3)]:
        for _ in range(10):
            step(model, optimizer, get_batch())


@case
def one_epoch_in_each_call():
    def train(epochs):
        for _epoch in range(epochs):
            for _ in range(10):
                step(model, optimizer, get_batch())

    model, optimizer = setup()
    for _ in range(3):
        train(1)


@case
def new_optimizer_each_epoch():
    model = Net()
    for _epoch in range(3):
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        for x in loader():
            step(model, optimizer, x)


@case
def warm_up_first():
    model, optimizer = setup()
    for _ in range(5):
        step(model, optimizer, get_batch())
    for _epoch in range(3):
        for _ in range(10):
            step(model, optimizer, get_batch())


@case
def subclass_and_scaler():
    class Clipped(torch.optim.SGD):
        def step(self, closure=None):
            return super().step(closure)

    model = Net()
    optimizer, scaler = Clipped(model.parameters(), 0.0), torch.amp.GradScaler("cpu")
    for index in range(10):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16):
            loss = model(get_batch()).float().sum() * 0 + 0.5
        scaler.scale(loss).backward()
        model.layer.bias.grad += float("inf") if index % 2 else 0
        scaler.step(optimizer)
        scaler.update()


@case
def closure():
    model = Net()
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=3, tolerance_grad=-1, lr=0.01)

    def compute():
        optimizer.zero_grad()
        loss = model(torch.ones(4, 2)).square().mean()
        loss.backward()
        return loss

    return [optimizer.step(compute).item() for _ in range(5)]


@case
def sequence_first():
    model = nn.GRU(2, 2).double()
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for _ in range(5):
        model(torch.ones(7, 4, 2).double())[0].sum().backward()
        optimizer.step()


@case
def marked():
    model, optimizer = setup()
    for _ in runner_probe.epochs(range(3)):
        for x in loader():
            step(model, optimizer, x)


@case
def updated_by_hand():
    model = Net()
    for _ in range(10):
        model(get_batch()).sum().backward()


@case
def left_as_it_was():
    model, optimizer = setup()
    before = set(vars(model))
    for _epoch in range(2):
        for _ in range(3):
            batch = get_batch()
            step(model, optimizer, batch)
            freed = weakref.ref(batch)
            del batch
            assert freed() is None
    assert set(vars(pickle.loads(pickle.dumps(model)))) == before
    assert nn.Module.__call__ is nn.Module._wrapped_call_impl


@case
def forward_passes_that_train_nothing():
    model, optimizer = setup()
    model(torch.ones(1, 2))
    for _epoch in range(3):
        for index, x in enumerate(loader()):
            step(model, optimizer, x)
            if index == 4:
                model.seconds = 0
                model(torch.ones(64, 2))
                model.seconds = 3


@case
def validation_with_gradients():
    model, optimizer = setup()
    for _epoch in range(3):
        model.train()
        for x in loader():
            step(model, optimizer, x)
        model.eval()
        for x in loader(12):
            model(x).sum().backward()


@case
def left_in_evaluation_mode():
    model, optimizer = setup()
    batches = loader()
    for _epoch in range(3):
        for x in batches:
            step(model, optimizer, x)
        evaluate(model, loader(12))
        model.eval()


@case
def argument_named_module():
    class Routed(Net):
        def forward(self, x, module):
            return super().forward(x)

    model = Routed()
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for _ in range(5):
        model(get_batch(), module="first").sum().backward()
        optimizer.step()


def train_and_validate(model, optimizer, validated):
    for index in range(40):
        if index % 10 == 9:
            evaluate(validated, [torch.ones(4, 2)] * 2)
        step(model, optimizer, get_batch())


@case
def validation_of_a_copy():
    model, optimizer = setup()
    train_and_validate(model, optimizer, copy.deepcopy(model))


@case
def teacher_in_each_step():
    model, optimizer = setup()
    teacher = copy.deepcopy(model).eval()
    for _epoch in range(3):
        for x in loader():
            with torch.no_grad():
                teacher(x)
            step(model, optimizer, x)


@case
def empty_step_first():
    model, optimizer = setup()
    optimizer.step()
    for _epoch in range(3):
        for x in loader():
            step(model, optimizer, x)


def stepped_by_hooks():
    model = Net()
    optimizers = {weight: torch.optim.SGD([weight], 0.01) for weight in model.parameters()}
    for weight in optimizers:
        weight.register_post_accumulate_grad_hook(lambda weight: optimizers[weight].step())
    return model


@case
def steps_inside_backward():
    model = stepped_by_hooks()
    for _epoch in range(3):
        for x in loader():
            model(x).sum().backward()


@case
def steps_in_the_thread_of_autograd():
    """As on a GPU, the script's thread waits while another one runs the hooks."""
    model, engine = stepped_by_hooks(), torch.autograd._engine_run_backward

    def run_elsewhere(*args, **kwargs):
        thread = threading.Thread(target=engine, args=args, kwargs=kwargs)
        thread.start()
        thread.join()

    with mock.patch("torch.autograd._engine_run_backward", run_elsewhere):
        for x in loader():
            model(x).sum().backward()


@case
def episodes():
    model, optimizer = setup()
    for length in range(2, 7):
        sum(model(torch.ones(1, 2)) for _ in range(length)).backward()
        optimizer.step()


@case
def single_samples():
    model, optimizer = setup()
    for _ in range(5):
        step(model, optimizer, torch.ones(2))


@case
def validation_that_looks_like_training():
    model, optimizer = setup()
    for _epoch in range(2):
        for x in loader():
            step(model, optimizer, x)
        for x in loader(12):
            model(x)


@case
def inference_captured_in_a_cuda_graph():
    model, optimizer = setup()
    for index in range(10):
        step(model, optimizer, get_batch())
        if index == 5:
            with mock.patch.object(compiler, "is_capturing", True):
                evaluate(model, [torch.ones(4, 2)])


@case
def profiled():
    model, optimizer = setup()
    with torch.profiler.profile(with_stack=True):
        for _epoch in range(3):
            for x in loader():
                step(model, optimizer, x)


def pickled_and_exported():
    """From this case on, the probe watches only compiled models."""

    class Local(nn.Linear):
        pass

    model = Local(2, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for _ in range(3):
        step(model, optimizer, get_batch())
    # This is what cloudpickle would save with the class.
    method = pickle.loads(pickle.dumps(vars(Local)["__call__"]))
    torch.export.export(nn.Sequential(model), (torch.ones(4, 2),), strict=True)
    return [
        method is nn.Module._wrapped_call_impl,
        pickle.loads(pickle.dumps(torch.save)) is torch.save,
    ]


def validation_beside_the_compiler():
    torch.compile(torch.sin, backend="eager")
    model, optimizer = setup()
    train_and_validate(model, optimizer, model)


LAST_CASES = {
    each.__name__: each for each in (pickled_and_exported, validation_beside_the_compiler)
}
run_cases(CASES | in_milliseconds(CASES) | LAST_CASES)
