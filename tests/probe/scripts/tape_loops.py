"""GradientTape loops as people write them. On the fake clock a batch takes 1 s, and a call 3 s.

The argument is `keras` or `tf_keras`.
"""

import gc
import importlib
import sys
import tempfile
import weakref

import numpy as np
import tensorflow as tf
from paced import in_milliseconds, run_cases, sleep

import runner_probe

keras = importlib.import_module(sys.argv[1])
CASES = {}
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)


def case(function):
    CASES[function.__name__] = function
    return function


def take(seconds):
    """Makes the time pass when the operation runs, and not when it is traced."""
    tf.numpy_function(lambda: sleep(seconds), [], [])


def fetch(iterator):
    batch = next_internal(iterator)
    sleep(1)
    return batch


Iterator = type(iter(tf.data.Dataset.range(1)))
next_internal, Iterator._next_internal = Iterator._next_internal, fetch


def dataset(samples=38):
    return tf.data.Dataset.from_tensor_slices(np.ones((samples, 2), "float32")).batch(4)


def arrays(samples=38):
    for start in range(0, samples, 4):
        sleep(1)
        yield np.ones((min(4, samples - start), 2), "float32")


class Trainer:
    def __init__(self, optimizer=None, seconds=3):
        self.model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(3)])
        self.optimizer, self.seconds = optimizer or keras.optimizers.SGD(0.01), seconds

    def loss(self, x):
        take(self.seconds)
        return tf.reduce_mean(self.model(x) ** 2)

    def gradients(self, x):
        with tf.GradientTape() as tape:
            loss = self.loss(x)
        return tape.gradient(loss, self.model.trainable_variables), loss

    def apply(self, gradients):
        self.optimizer.apply_gradients(zip(gradients, self.model.trainable_variables, strict=True))

    def step(self, x):
        gradients, loss = self.gradients(x)
        self.apply(gradients)
        return loss

    @tf.function
    def run(self, x, is_training):
        return self.step(x) if is_training else self.loss(x)


def train(step, batches=dataset, evaluate=None):
    losses = []
    for _epoch in range(3):
        for x in batches():
            losses.append(step(x))
        for x in batches(12) if evaluate else ():
            evaluate(x)
    return [float(loss) for loss in losses if loss is not None]


@case
def eager():
    trainer = Trainer()
    return train(trainer.step, evaluate=trainer.loss)


@case
def compiled():
    trainer = Trainer()
    return train(tf.function(trainer.step), evaluate=tf.function(trainer.loss))


@case
def compiled_on_arrays():
    trainer = Trainer()
    return train(tf.function(trainer.step), arrays, tf.function(trainer.loss))


@case
def method_with_a_switch():
    trainer = Trainer()
    return train(lambda x: trainer.run(x, True), arrays, lambda x: trainer.run(x, False))


@case
def only_the_gradient_is_compiled():
    trainer = Trainer()
    gradients_of = tf.function(trainer.gradients)

    def step(x):
        gradients, loss = gradients_of(x)
        trainer.apply(gradients)
        return loss

    return train(step)


@case
def nested_functions():
    trainer = Trainer()
    apply = tf.function(trainer.apply)

    @tf.function
    def step(x):
        gradients, loss = trainer.gradients(x)
        apply(gradients)
        return {"size": tf.reduce_sum(x), "none": None, "value": loss}

    return train(lambda x: step(x)["value"])


@case
def passes_without_named_epochs():
    step, batches = tf.function(Trainer().step), dataset()
    for _ in range(3):
        for x in batches:
            step(x)


@case
def one_batch_in_each_epoch():
    batches = dataset(4)
    train(tf.function(Trainer().step), lambda: batches)


@case
def no_epochs():
    step, batches = tf.function(Trainer().step), iter(dataset(40).repeat())
    for _ in range(40):
        step(next(batches))


def gan_step():
    critic, painter = Trainer(seconds=2), Trainer(seconds=1)

    def step(x):
        first, second = critic.gradients(x)[0], painter.gradients(x)[0]
        critic.apply(first)
        painter.apply(second)

    return step


@case
def gan():
    train(tf.function(gan_step()))


@case
def eager_gan():
    train(gan_step())


@case
def scaled_loss():
    trainer = Trainer(keras.mixed_precision.LossScaleOptimizer(keras.optimizers.SGD(0.01)))
    train(tf.function(trainer.step))


@case
def mirrored():
    strategy = tf.distribute.MirroredStrategy(
        ["CPU:0", "CPU:1"], tf.distribute.ReductionToOneDevice()
    )
    with strategy.scope():
        trainer = Trainer(seconds=1.5)

    @tf.function
    def step(x):
        strategy.run(trainer.step, (x,))

    train(step, arrays)


def mirrored_and_eager():
    """It runs only once, as the probe says only once why it gives up."""
    strategy = tf.distribute.MirroredStrategy(
        ["CPU:0", "CPU:1"], tf.distribute.ReductionToOneDevice()
    )
    with strategy.scope():
        trainer = Trainer()
    for x in arrays(12):
        strategy.run(trainer.step, (x,))


@case
def train_on_batch():
    trainer = Trainer()
    trainer.model.compile("sgd", lambda _, y: (take(3), tf.reduce_mean(y**2))[1], jit_compile=False)
    train(lambda x: trainer.model.train_on_batch(x, np.ones((len(x), 3))), arrays)


@case
def keras_fit():
    model = Trainer().model
    model.compile("sgd", "mse")
    model.fit(dataset().map(lambda x: (x, tf.ones((1, 3)))), epochs=3, verbose=0)


@case
def loop_in_the_graph():
    trainer = Trainer()

    @tf.function
    def run_epoch(x):
        for _ in tf.range(10):
            trainer.step(x)

    trainer.step(tf.ones((4, 2)))
    for _epoch in range(3):
        run_epoch(tf.ones((4, 2)))


@case
def updated_by_hand():
    trainer = Trainer()

    @tf.function
    def step(x):
        trainer.model.trainable_variables[0].assign_sub(0.01 * trainer.gradients(x)[0][0])

    train(step)


def accumulate(gradients_of, apply, batches=dataset):
    for _epoch in range(3):
        for index, x in enumerate(batches()):
            gradients = gradients_of(x)[0]
            if index % 2 == 0:
                first = gradients
            else:
                apply([a + b for a, b in zip(first, gradients, strict=True)])


@case
def accumulated_eagerly():
    trainer = Trainer()
    accumulate(trainer.gradients, trainer.apply)


@case
def accumulated_between_functions():
    trainer = Trainer()
    accumulate(tf.function(trainer.gradients), tf.function(trainer.apply), arrays)


@case
def accumulated_by_a_switch():
    trainer = Trainer()
    trainer.optimizer.build(trainer.model.trainable_variables)
    sums = [tf.Variable(tf.zeros_like(x)) for x in trainer.model.trainable_variables]

    @tf.function
    def step(x, is_due):
        for total, gradient in zip(sums, trainer.gradients(x)[0], strict=True):
            total.assign_add(gradient)
        if is_due:
            trainer.apply([total.read_value() for total in sums])

    for _epoch in range(3):
        for index, x in enumerate(arrays()):
            step(x, index % 2 == 1)


def accumulating_trainer():
    return Trainer(keras.optimizers.SGD(0.01, gradient_accumulation_steps=2))


if sys.argv[1] == "keras":  # The optimizers of Keras 2 cannot accumulate.
    CASES["accumulated_by_the_optimizer"] = lambda: train(accumulating_trainer().step) and None
    CASES["accumulated_by_a_compiled_optimizer"] = lambda: (
        train(tf.function(accumulating_trainer().step)) and None
    )


def attack_on(trainer):
    def attack(x):
        x = tf.convert_to_tensor(x)
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = trainer.loss(x)
        return x + 0.01 * tf.sign(tape.gradient(loss, x))

    return attack


@case
def adversarial_training():
    trainer = Trainer(seconds=1.5)
    attack, step = attack_on(trainer), tf.function(trainer.step)
    return train(lambda x: step(attack(x)))


@case
def eager_attack_after_each_epoch():
    trainer = Trainer()
    return train(tf.function(trainer.step), evaluate=attack_on(trainer))


@case
def attack_after_each_epoch():
    trainer = Trainer()
    return train(tf.function(trainer.step), arrays, tf.function(attack_on(trainer)))


@case
def marked():
    step = tf.function(Trainer().step)
    for _ in runner_probe.epochs(range(3)):
        for x in dataset():
            step(x)


@case
def left_as_it_was():
    module, traces = tf.Module(), []
    module.weight, optimizer = tf.Variable(1.0), keras.optimizers.SGD(0.25)
    optimizer.build([module.weight])
    weight = weakref.ref(module.weight)

    def step(self):
        traces.append(self.shape)
        with tf.GradientTape() as tape:
            loss = weight() ** 2
        optimizer.apply_gradients(grads_and_vars=iter([(tape.gradient(loss, weight()), weight())]))

    step, batches = tf.function(step), iter(dataset(12))
    for x in batches:
        step(x)
    with tempfile.TemporaryDirectory() as folder:
        tf.train.Checkpoint(batches=batches).save(folder + "/batches")
    said = {"traces": len(traces) == 1, "weight": float(module.weight) == 0.125}
    module = optimizer = step = None
    gc.collect()
    return said | {"freed": weight() is None}


run_cases(CASES | in_milliseconds(CASES) | {"mirrored_and_eager": mirrored_and_eager})
