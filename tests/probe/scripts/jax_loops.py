"""JAX loops as people write them. On the fake clock a batch takes 1 s, and a model's call 3 s."""

import copy
import functools
import gc
import inspect
import pickle
import types
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen
from flax.training.train_state import TrainState
from paced import in_milliseconds, run_cases, sleep

import runner_probe
from runner_probe.job.hooks import jax as hook

CASES = {}
ADAM = optax.adam(0.01)


def case(function):
    CASES[function.__name__] = function
    return function


class Device:
    """Stands between the probe and a compiled function, to make each call take time."""

    def __init__(self, compiled, seconds):
        self.compiled, self.seconds = compiled, seconds

    def __call__(self, *args, **kwargs):
        sleep(self.seconds)
        return self.compiled(*args, **kwargs)


def slow(function, seconds=3):
    compiled = getattr(function, "jitted_fn", function)
    compiled._probe_original = Device(compiled._probe_original, seconds)
    return function


def batches(samples=38):
    for start in range(0, samples, 4):
        sleep(1)
        yield np.ones((min(4, samples - start), 2), "float32")


def weights():
    return {"w": jnp.ones((2, 3)), "b": jnp.zeros(3)}


def loss_of(params, x):
    return jnp.mean((x @ params["w"] + params["b"]) ** 2)


def by_hand(params, x):
    loss, gradients = jax.value_and_grad(loss_of)(params, x)
    return jax.tree.map(lambda p, g: p - 0.01 * g, params, gradients), loss


def with_adam(params, state, x):
    loss, gradients = jax.value_and_grad(loss_of)(params, x)
    updates, state = ADAM.update(gradients, state)
    return optax.apply_updates(params, updates), state, loss


def jit(function, seconds=3, **options):
    """Each case gets a function of its own, as it would in a script of its own."""
    return slow(jax.jit(functools.wraps(function)(lambda *a: function(*a)), **options), seconds)


def train(step, params):
    losses = []
    for _epoch in range(3):
        for x in batches():
            params, loss = step(params, x)
            losses.append(loss)
    return [float(np.mean(loss)) for loss in losses]


@case
def optax_with_validation():
    step, evaluate = jit(with_adam, donate_argnums=(0, 1)), jit(loss_of)
    params, losses = weights(), []
    state = ADAM.init(params)
    evaluate(params, np.ones((4, 2), "float32"))
    for _epoch in range(3):
        for x in batches():
            params, state, loss = step(params, state, x)
            losses.append(float(loss))
        for _ in range(4):
            evaluate(params, x)
        sleep(7)
    evaluate(params, x)
    return losses


@case
def updated_by_hand():
    return train(jit(by_hand), weights())


@case
def no_epochs():
    step, params, augment = jit(by_hand), weights(), jit(jnp.flip, 0)
    for x in batches(160):
        params, _ = step(params, augment(x))


@case
def nested_and_cached():
    gradient_of = jax.jit(jax.value_and_grad(loss_of))
    jax.eval_shape(gradient_of, weights(), np.ones((4, 2), "float32"))

    def step(params, x):
        loss, gradients = gradient_of(params, x)
        return optax.apply_updates(params, jax.tree.map(lambda g: -0.01 * g, gradients)), loss

    return train(jit(step), weights())


@case
def compiled_anew_for_each_call():
    def step(params, x):
        return by_hand(params, x)

    return train(lambda params, x: slow(jax.jit(step))(params, x), weights())


def linen_state(**options):
    model = linen.Dense(3, **options)
    params = model.init(jax.random.key(0), np.ones((1, 2)))
    return TrainState.create(apply_fn=model.apply, params=params, tx=ADAM)


def linen_gradients(state, x):
    def losses(params):
        y = state.apply_fn(params, x)
        fit, size = jnp.mean(y**2), jnp.mean(jnp.abs(y))
        return fit + size, (fit, jnp.mean(y > 0))

    (loss, metrics), gradients = jax.value_and_grad(losses, has_aux=True)(state.params)
    return gradients, metrics, loss


@case
def flax_linen():
    def step(state, x):
        gradients, metrics, loss = linen_gradients(state, x)
        return state.apply_gradients(grads=gradients), (metrics, loss)

    step = jit(step)

    def without_metrics(state, x):
        state, (_, loss) = step(state, x)
        return state, loss

    return train(without_metrics, linen_state(dtype=jnp.bfloat16))


@case
def gradient_and_update_apart():
    gradients_of = jit(linen_gradients, 2)
    update = jit(lambda state, gradients: state.apply_gradients(grads=gradients), 1)
    state, losses = linen_state(), []
    for _epoch in range(3):
        for x in batches():
            gradients, _, loss = gradients_of(state, x)
            state = update(state, gradients)
            losses.append(float(loss))
        gradients_of(state, np.ones((100, 2), "float32"))
    return losses


@case
def flax_nnx():
    from flax import nnx

    model = nnx.Linear(2, 3, rngs=nnx.Rngs(0))
    optimizer = nnx.Optimizer(model, ADAM, wrt=nnx.Param)

    @slow
    @nnx.jit
    def step(model, optimizer, x):
        loss, gradients = nnx.value_and_grad(lambda model: jnp.mean(model(x) ** 2))(model)
        optimizer.update(model, gradients)
        return loss

    evaluate, losses = slow(nnx.jit(lambda model, x: jnp.mean(model(x)))), []
    # One of the step's 3 seconds goes to Flax's own code around the compiled function.
    step.jitted_fn._probe_original.seconds = 2
    step.jitted_fn = Device(step.jitted_fn, 1)
    for _epoch in range(3):
        for x in batches():
            losses.append(float(step(model, optimizer, x)))
        evaluate(model, x)
    return losses


@case
def averaged_weights_and_a_batch_of_their_shape():
    step = jit(by_hand, 2)
    average_of = jit(lambda old, new: jax.tree.map(lambda a, b: (a + b) / 2, old, new), 1)
    params = average = {"w": jnp.ones((2, 2)), "b": jnp.zeros(2)}
    for x in batches(160):
        params, _ = step(params, x[:2])
        average = average_of(average, params)


@case
def on_several_devices():
    def step(params, x):
        params, loss = by_hand(params, x)
        return jax.lax.pmean((params, loss), "devices")

    step = slow(jax.pmap(step, "devices"))
    params = jax.tree.map(lambda p: jnp.stack([p, p]), weights())
    return train(lambda params, x: step(params, x.reshape(2, -1, 2)), params)


@case
def method_with_a_static_switch():
    class Trainer:
        @slow
        @functools.partial(jax.jit, static_argnums=(0, 3))
        def run(self, params, x, is_training):
            return by_hand(params, x) if is_training else loss_of(params, x)

    trainer, params, losses = Trainer(), weights(), []
    for _epoch in range(3):
        for x in batches():
            params, loss = trainer.run(params, x, True)
            losses.append(float(loss))
        for _ in range(4):
            trainer.run(params, x, False)
    return losses


@case
def eager():
    state = ADAM.init(weights())

    def slow_loss(params, x):
        sleep(3)
        return loss_of(params, x)

    def step(params, x):
        loss, gradients = jax.value_and_grad(slow_loss)(params, x)
        return optax.apply_updates(params, ADAM.update(gradients, state)[0]), loss

    return train(step, weights())


@case
def gan():
    critic_step, painter_step = jit(by_hand, 2), jit(by_hand, 1)
    critic, painter = weights(), weights()
    for _epoch in range(3):
        for x in batches():
            critic, _ = critic_step(critic, x)
            painter, _ = painter_step(painter, x)


@case
def accumulated_in_a_scan():
    def step(params, x):
        def add(total, part):
            return jax.tree.map(jnp.add, total, jax.grad(loss_of)(params, part)), None

        total, _ = jax.lax.scan(add, jax.tree.map(jnp.zeros_like, params), x.reshape(2, -1, 2))
        return jax.tree.map(lambda p, g: p - 0.01 * g, params, total), 0.0

    train(jit(step), weights())


@case
def scan_over_steps():
    run_epoch = jit(lambda params, xs: jax.lax.scan(by_hand, params, xs), 40)
    params, losses, evaluate = weights(), [], jit(loss_of)
    for _epoch in range(3):
        params, each = run_epoch(params, np.ones((10, 4, 2), "float32"))
        losses += each.tolist()
        evaluate(params, np.ones((4, 2), "float32"))
    return losses


@case
def unrolled_steps():
    run = jit(lambda params, x: by_hand(by_hand(params, x)[0], x), 6)
    params = weights()
    for x in batches(40):
        params, _ = run(params, x)


@case
def picks_its_own_batch():
    step = jit(lambda params, data, rows: by_hand(params, data[rows]))
    train(lambda params, _: step(params, np.ones((50, 2), "float32"), np.arange(4)), weights())


@case
def loop_of_unknown_length():
    def run(params, x, steps):
        return jax.lax.fori_loop(0, steps, lambda _, p: by_hand(p, x)[0], params), 0.0

    run = jit(run)
    train(lambda params, x: run(params, x, 5), weights())


@case
def updated_when_a_counter_says():
    def step(params, x, count):
        new, loss = by_hand(params, x)
        return jax.lax.cond(count % 2 == 1, lambda: new, lambda: params), loss

    step, counts = jit(step), iter(range(30))
    train(lambda params, x: step(params, x, next(counts)), weights())


@case
def updated_if_the_loss_is_finite():
    def step(params, x):
        new, loss = by_hand(params, x)
        return jax.lax.cond(jnp.isfinite(loss), lambda: new, lambda: params), loss

    return train(jit(step), weights())


@case
def scan_outside_jit():
    jax.lax.scan(lambda *a: by_hand(*a), weights(), np.ones((10, 4, 2), "float32"))


@case
def eager_by_hand():
    train(by_hand, weights())


@case
def folds():
    step, losses = jit(by_hand), []
    for _fold in range(2):
        sleep(50)
        losses = train(step, weights())
    return losses


@case
def rounds_on_the_same_weights():
    step, params = jit(by_hand), weights()
    for _round in range(2):
        for _epoch in range(2):
            for x in batches(40):
                params, _ = step(params, x)


@case
def shorter_last_epoch():
    step, params = jit(by_hand), weights()
    for _epoch, samples in enumerate([40, 40, 36]):
        for x in batches(samples):
            params, _ = step(params, x)


@case
def last_epoch_ended_by_a_limit():
    step, params = jit(by_hand), weights()
    for epoch in range(3):
        for index, x in enumerate(batches(40)):
            if (epoch, index) == (2, 9):
                break
            params, _ = step(params, x)


@case
def one_matrix_by_hand():
    def step(w, x):
        loss, gradient = jax.value_and_grad(lambda w: jnp.mean((x @ w) ** 2))(w)
        return w - 0.01 * gradient, loss

    return train(jit(step), jnp.ones((2, 3)))


@case
def gradient_checked_before_training():
    jax.grad(loss_of)(weights(), np.ones((7, 2), "float32"))
    sleep(100)
    return train(jit(by_hand), weights())


def attack(params, x):
    return x + 0.01 * jnp.sign(jax.grad(loss_of, 1)(params, x))


@case
def adversarial_training():
    step, perturb = jit(by_hand, 1), jit(attack, 1)
    return train(lambda params, x: step(params, perturb(params, perturb(params, x))), weights())


def train_and_examine(examine):
    step, params, losses = jit(by_hand), weights(), []
    for _epoch in range(3):
        for x in batches():
            params, loss = step(params, x)
            losses.append(float(loss))
        for _ in range(4):
            examine(params, x)
    for x in batches(12):
        examine(params, x)
    return losses


@case
def attack_after_each_epoch():
    return train_and_examine(jit(attack))


@case
def loss_under_attack_after_each_epoch():
    return train_and_examine(jit(lambda params, x: loss_of(params, attack(params, x))))


@case
def saliency_after_each_epoch():
    return train_and_examine(jit(jax.grad(loss_of, 1)))


@case
def eager_saliency_after_each_epoch():
    return train_and_examine(jax.grad(lambda params, x: sleep(3) or loss_of(params, x), 1))


@case
def only_an_attack():
    perturb, params = jit(attack), weights()
    for x in batches():
        for _ in range(3):
            x = perturb(params, x)


def train_with_multi_steps(every):
    optimizer = optax.MultiSteps(optax.sgd(0.01), every)

    def step(both, x):
        loss, gradients = jax.value_and_grad(loss_of)(both[0], x)
        updates, state = optimizer.update(gradients, both[1])
        return (optax.apply_updates(both[0], updates), state), loss

    losses = train(jit(step), (weights(), optimizer.init(weights())))
    return np.reshape(losses, (-1, 2)).mean(1).tolist()


@case
def multi_steps():
    return train_with_multi_steps(2)


@case
def multi_steps_on_a_schedule():
    train_with_multi_steps(lambda step: step + 1)


@case
def marked():
    step, params = jit(by_hand), weights()
    for _ in runner_probe.epochs(range(3)):
        for x in batches():
            params, _ = step(params, x)


@case
def left_as_it_was():
    traces = []

    def step(params, self):
        """Its documentation."""
        traces.append(self.shape)
        return by_hand(params, self)

    step, params = jax.jit(step, donate_argnums=0), weights()
    for x in batches():
        old = params["w"]
        params, _ = step(params, self=x)
    last = weakref.ref(params["w"])
    step.lower(params, self=x).compile()
    square = jax.jit(lambda x: x * x)
    del params
    gc.collect()
    return {
        "traces": len(traces) == 2,
        "donated": old.is_deleted(),
        "freed": last() is None,
        "described": (step.__name__, step.__doc__) == ("step", "Its documentation."),
        "signature": list(inspect.signature(step).parameters) == ["params", "self"],
        "type": isinstance(step, jax.stages.Wrapped) and isinstance(step, type(jnp.sort)),
        "pickled": "runner_probe" not in str(step.__reduce_ex__(4)),
        "transforms": pickle.loads(pickle.dumps([jax.jit, jax.grad])) == [jax.jit, jax.grad],
        "copied": float(copy.deepcopy(step)(weights(), x)[1]) == 4,
        "wrapped": float(jax.jit(jax.grad(square)).lower(3.0).compile()(3.0)) == 6,
        "decorator": jax.jit(static_argnums=0)(lambda n: jnp.ones(n))(2).shape == (2,),
    }


def with_another_jax(change):
    """JAX still works after the change, but the probe cannot read its traces."""
    pjit = jax._src.pjit
    usual = pjit._infer_params
    pjit._infer_params = change(usual)
    train(jit(by_hand), weights())
    optax.apply_updates(weights(), weights())
    pjit._infer_params, hook.compiled.traces.are_readable = usual, True


def changed(usual):
    return hook.compiled.noting_lookups(lambda *args: iter(usual.__wrapped__(*args)))


def missing(usual):
    del jax._src.pjit._infer_params
    hook._wrap_jax(types.SimpleNamespace(grad=jax.grad, value_and_grad=jax.value_and_grad))
    return usual.__wrapped__


OTHER_JAX = {
    each.__name__: functools.partial(with_another_jax, each) for each in (changed, missing)
}
jax.config.update("jax_num_cpu_devices", 2)
run_cases(CASES | in_milliseconds(CASES) | OTHER_JAX)
