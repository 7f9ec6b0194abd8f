"""Reads a traced JAX program, a jaxpr, to learn which of its inputs it trains and how often.

JAX labels each operation of a gradient's forward and backward pass. A weight is an input that the
forward pass reads, and that also goes around both passes, to be combined with the gradient and
returned. That holds for any optimizer, and for an update written by hand.
"""

import functools
import operator
from typing import Any, Dict, List, NamedTuple, Optional, Sequence, Set, Tuple

_FORWARD, _BACKWARD = "jvp", "transpose"
_UNKNOWN = float("inf")
"""The number of updates where a loop or a branch decides that while it runs."""
_PICKS_ROWS = ("gather", "dynamic_slice")
_PRODUCTS = ("dot_general", "conv_general_dilated")
# What scripts do to a loss before they return it, such as taking the mean over devices.
_KEEPS_LOSS = ("psum", "pvary", "div", "convert_element_type", "broadcast_in_dim", "reshape")


class _Value(NamedTuple):
    """What is known of one array in the program."""

    versions: Dict[int, Tuple[float, int]]
    """For each input of which this is a later version: its updates, and the last one's pass."""
    sources: int = 0
    """A bit for each input that this was made from, without any gradient."""
    gradient: int = 0
    """The number of the latest backward pass that went into this, or 0."""
    is_smooth: bool = False
    """True for a float of the forward pass that has a slope. An accuracy has none."""
    scalar: Any = None
    """The variable of the smooth scalar that this holds."""


_NOTHING = _Value({})


class Program:
    def __init__(self, jaxpr: Any) -> None:
        jaxpr = _open(jaxpr)
        self.inputs = [variable.aval for variable in jaxpr.invars]
        self.outputs = [variable.aval for variable in jaxpr.outvars]
        self.passes = 0
        """The number of backward passes in the program's text."""
        self.float_types: Set[str] = set()
        """The types that the forward pass computes in."""
        self.multiplies_matrices = False
        self._read = self._picked = 0
        self._is_in_backward = False
        self._stacked: Set[int] = set()
        self._parts: Set[Any] = set()
        inputs = [_Value({i: (0, 0)}, 1 << i) for i in range(len(self.inputs))]
        self._results = self._run(jaxpr, inputs)
        self._returned = {i for value in self._results for i in value.versions}
        self.weights: Dict[int, int] = {}
        """For each input that is trained, the output that holds its new value."""
        counts: Dict[int, float] = {}
        for output, value in enumerate(self._results):
            for i, (updates, _) in value.versions.items():
                if updates > counts.get(i, 0) and self._read >> i & 1:
                    self.weights[i], counts[i] = output, updates
        # One turn of a GAN's optimizers is one step, even if the critic is updated more often.
        steps = min(counts.values(), default=0)
        self.steps = None if steps == _UNKNOWN else int(steps)

    def find_batch(self, has_device_axis: bool) -> Optional[Tuple[int, int]]:
        """Returns an input that holds the batch, and how many of its dimensions count samples."""
        found, samples = None, set()
        # A program that only takes a gradient returns no weights, but arrays of their shapes.
        results = [] if self.weights else zip(self.outputs, self._results)
        gradients = {shape(aval) for aval, value in results if value.gradient}
        for i, aval in enumerate(self.inputs):
            dimensions = 1 + has_device_axis + (i in self._stacked)
            # An array with no further dimension may be one sample, or a random key.
            is_data = (self._read & ~self._picked) >> i & 1 and len(shape(aval)) > dimensions
            is_trained = i in self._returned or shape(aval) in gradients
            if is_data and not _is_key(aval) and not is_trained:
                found = i, dimensions
                samples.add(size(shape(aval)[:dimensions]))
        return found if len(samples) == 1 else None

    def is_gradient_of_batch(self, has_device_axis: bool) -> bool:
        """True if its gradient is that of the model's input, as in an attack or a saliency map."""
        moved = [self.inputs[i] for i in self.weights] or [
            aval for aval, value in zip(self.outputs, self._results) if value.gradient
        ]
        read = [aval for i, aval in enumerate(self.inputs) if self._read >> i & 1]
        # An evaluation that makes its own attack returns only numbers, such as an accuracy.
        only_measures = self.multiplies_matrices and not any(
            shape(aval)[has_device_axis:] for aval in moved
        )
        return (only_measures and not self.weights) or is_batch(moved, read, has_device_axis)

    def find_losses(self) -> List[int]:
        """Returns the outputs whose gradients were taken, or none if that is not clear."""
        found = {value.scalar: i for i, value in enumerate(self._results) if value.scalar}
        totals = [i for scalar, i in found.items() if scalar not in self._parts]
        return totals if len(totals) == self.passes else []

    def _run(self, jaxpr: Any, inputs: List[_Value]) -> List[_Value]:
        values = dict(zip(jaxpr.invars, inputs))

        def read(variables: List[Any]) -> List[_Value]:
            # A literal has `val`, and cannot be hashed.
            return [_NOTHING if hasattr(v, "val") else values.get(v, _NOTHING) for v in variables]

        for equation in jaxpr.eqns:
            operands, part = read(equation.invars), _part(equation)
            self.multiplies_matrices |= equation.primitive.name in _PRODUCTS
            if part == _FORWARD:
                results = self._forward(equation, operands)
            elif part == _BACKWARD:
                self.passes += not self._is_in_backward
                self._is_in_backward = True
                results = [_Value({}, gradient=self.passes)] * len(equation.outvars)
            else:
                results = self._nested(equation, operands) or self._plain(equation, operands)
            values.update(zip(equation.outvars, results))
        return read(jaxpr.outvars)

    def _forward(self, equation: Any, operands: List[_Value]) -> List[_Value]:
        self._is_in_backward, is_smooth, results = False, False, []
        self._note_picking(equation, operands)
        for variable, value in zip(equation.invars, operands):
            self._read |= value.sources
            is_smooth |= value.is_smooth or bool(value.versions and "float" in _type(variable.aval))
        for variable in equation.outvars:
            name = _type(variable.aval)
            if is_smooth and "float" in name:
                self.float_types.add(name)
                scalar = None if shape(variable.aval) else variable
                if scalar:
                    self._parts.update(value.scalar for value in operands)
                results.append(_Value({}, is_smooth=True, scalar=scalar))
            else:
                results.append(_NOTHING)
        return results

    def _plain(self, equation: Any, operands: List[_Value]) -> List[_Value]:
        self._note_picking(equation, operands)
        gradient = max((value.gradient for value in operands), default=0)
        sources = (
            0 if gradient else functools.reduce(operator.or_, [v.sources for v in operands], 0)
        )
        is_loss = equation.primitive.name.startswith(_KEEPS_LOSS) and not gradient
        scalar = operands[0].scalar if is_loss and operands else None
        results = []
        for output in equation.outvars:
            versions: Dict[int, Tuple[float, int]] = {}
            for variable, value in zip(equation.invars, operands):
                if value.versions and size(shape(variable.aval)) == size(shape(output.aval)):
                    for i, version in value.versions.items():
                        versions[i] = max(version, versions.get(i, version))
            for i, (updates, last_pass) in versions.items():
                if gradient > last_pass:
                    versions[i] = updates + 1, self.passes
            results.append(_Value(versions, sources, gradient, scalar=scalar))
        return results

    def _nested(self, equation: Any, operands: List[_Value]) -> Optional[List[_Value]]:
        """Follows the values through a function, loop or branch. Returns None for anything else."""
        name, parameters = equation.primitive.name, equation.params
        if name == "cond":
            each = [self._run(_open(branch), operands[1:]) for branch in parameters["branches"]]
            # A test of the gradient or loss skips a rare step. A counter may accumulate batches.
            is_counted = bool(operands[0].sources)
            return [_either(values, is_counted) for values in zip(*each)]
        if name == "while":
            body, operands = parameters["body_jaxpr"], operands[parameters["cond_nconsts"] :]
        else:
            body = parameters.get("jaxpr") or parameters.get("call_jaxpr")
        body = _open(body)
        if len(getattr(body, "invars", ())) != len(operands) or not hasattr(body, "eqns"):
            return None
        passes = self.passes
        results = self._run(body, operands)
        if len(results) != len(equation.outvars):
            return None
        if name not in ("scan", "while") or self.passes == passes:
            return results
        for outer, inner, value in zip(equation.invars, body.invars, operands):
            if name == "scan" and len(shape(outer.aval)) > len(shape(inner.aval)):
                whole = shape(outer.aval)[1:]
                self._stacked.update(
                    i
                    for i in value.versions
                    if shape(self.inputs[i])[-len(whole) :] == whole
                    and len(shape(self.inputs[i])) > len(whole)
                )
        turns = parameters.get("length", _UNKNOWN)
        return [_repeated(value, operands, turns) for value in results]

    def _note_picking(self, equation: Any, operands: List[_Value]) -> None:
        """A program that picks rows from an array may have been given the whole data set."""
        is_picking = equation.primitive.name in _PICKS_ROWS
        if is_picking and shape(equation.invars[0].aval)[:1] != shape(equation.outvars[0].aval)[:1]:
            self._picked |= operands[0].sources


def is_batch(differentiated: List[Any], read: List[Any], has_device_axis: bool = False) -> bool:
    """Tells from all the arrays that a function reads whether its gradient is that of a batch.

    Nearly all models have several arrays. A single matrix counts as a model only if the other
    arrays are plainly a batch: they all have one length, and that is not the matrix's.
    """
    moved, others = (
        [
            shape(x)[has_device_axis:]
            for x in arrays
            if shape(x)[has_device_axis:] and not _is_key(x)
        ]
        for arrays in (differentiated, read)
    )
    if len(moved) != 1 or len(moved[0]) < 2:
        return False
    if moved[0] in others:
        others.remove(moved[0])
    lengths = {each[0] for each in others}
    return len(lengths) != 1 or moved[0][0] in lengths


def _is_key(aval: Any) -> bool:
    return shape(aval)[-1:] == (2,) and _type(aval) == "uint32"


def _repeated(value: _Value, operands: List[_Value], turns: float) -> _Value:
    """Returns a loop's result, from its value after one turn."""
    versions = {}
    for i, (updates, last_pass) in value.versions.items():
        before = max(each.versions[i][0] for each in operands if i in each.versions)
        versions[i] = (
            before + (updates - before) * turns if updates > before else updates,
            last_pass,
        )
    return value._replace(versions=versions)


def _either(values: Sequence[_Value], is_counted: bool) -> _Value:
    """Returns a branching's result. `is_counted` is True if an input chooses the branch."""
    value = max(values, key=_updates)
    versions = dict(value.versions)
    for i, (updates, last_pass) in value.versions.items():
        if is_counted and any(i in x.versions and x.versions[i][0] < updates for x in values):
            versions[i] = _UNKNOWN, last_pass
    return value._replace(versions=versions)


def _updates(value: _Value) -> float:
    return max((updates for updates, _ in value.versions.values()), default=0)


def _part(equation: Any) -> Optional[str]:
    """Returns the pass of the outermost gradient that an operation belongs to."""
    for scope in equation.source_info.name_stack.stack:
        if type(scope).__name__ == "Transform" and scope.name in (_FORWARD, _BACKWARD):
            return str(scope.name)
    return None


def _open(jaxpr: Any) -> Any:
    return getattr(jaxpr, "jaxpr", jaxpr)


def _type(aval: Any) -> str:
    return str(getattr(aval, "dtype", ""))


def shape(array: Any) -> Tuple[int, ...]:
    return tuple(getattr(array, "shape", ()))


def size(dimensions: Tuple[int, ...]) -> int:
    return functools.reduce(operator.mul, dimensions, 1)
