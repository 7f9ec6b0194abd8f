"""Writes a copy of the running loops that holds only their counters, and counts their steps.

The copy goes on from where the script is now. It calls `doubt()` wherever the script does
something that could change the count and cannot be followed.
"""

import ast
from types import CodeType
from typing import Any, Dict, List, NamedTuple, Optional, Set, Tuple

from runner_probe.job.inferred.loops import lines_of
from runner_probe.job.quick.source import stack, turns, wording
from runner_probe.job.quick.source.counters import Counters
from runner_probe.job.quick.source.effects import Effects
from runner_probe.job.quick.source.expressions import Scope
from runner_probe.job.quick.source.stack import Call, own_nodes, walk
from runner_probe.job.quick.source.values import ENDLESS, Unknown

Lines = List[str]
_DOUBT = ["doubt()"]


class Where(NamedTuple):
    """What is known of the place of a statement."""

    depth: int
    """The index of its call."""
    loop: Any = None
    """The innermost loop around it in that call."""
    unknown_test: Any = None
    """The innermost test or loop around it that cannot be followed."""
    branch: Any = None
    """The innermost `if` on a counter around it."""


class Branch(NamedTuple):
    """A block of work under an `if` on a counter."""

    place: str
    code: CodeType
    lines: Set[int]


class Skeleton:
    """One of the calls holds `root`, the outermost loop, and the last call holds the step.

    If that call is in the head of `root`, the loop has not begun, and its turns count as steps.
    """

    def __init__(
        self,
        calls: List[Call],
        root: Any,
        epoch_loop: Any,
        counters: Counters,
        loader_position: Optional[Tuple[int, int]] = None,
    ) -> None:
        """`loader_position` is the length of the loader that is read, and its batch's index."""
        start = next(index for index, call in enumerate(calls) if root in call.path)
        ends = [(call, call.path[-1]) for call in calls[:start]] + [(calls[start], root)]
        self.trains_again = any(call.is_repeated_after(node) for call, node in ends)
        """True if the training goes on in a loop that has not begun."""
        calls = calls[start:]
        self.calls, self.root, self.epoch_loop, self.counters = calls, root, epoch_loop, counters
        self.loader_position, self.counts_turns = loader_position, calls[-1].path[-1] is root
        running = [(loop, call.scope) for call in calls for loop in call.loops]
        del running[: calls[0].loops.index(root)]
        if len(running) > 1 and calls[-1].is_on_each_item(running[-1][0]):
            calls[-1].end_path_at(running.pop()[0])  # One turn of all the optimizers is one step.
        self.loops = [loop for loop, _ in running]
        """The loops that are followed."""
        self.places = [stack.place(scope, loop) for loop, scope in running]
        for loop, scope in running:
            counters.loop_targets.update(counters.keys(getattr(loop, "target", None), scope))
        self._effects = Effects(counters.now, {call.scope.code for call in calls})
        self.code = compile(self._write(), "<loops>", "exec")

    @property
    def is_open_ended(self) -> bool:
        """True unless the outermost loop has a length of its own."""
        size = turns.size_now(self.root, self.calls[0].scope, self.counters)
        return size is None or size >= ENDLESS

    @property
    def can_end(self) -> bool:
        return self.has_limit or not self.is_open_ended

    def _begin_pass(self) -> None:
        self.caveats: Set[str] = set()
        self.has_limit = False
        """True if a counter that goes on from epoch to epoch may end the training."""
        self.branches: List[Branch] = []
        """The blocks that call `ran`, which takes their index."""
        self._skips_steps = self._has_other_optimizer = self._missed_steps = False

    def _write(self) -> str:
        """Returns the source of a function `run`, which needs the names of `Counters.namespace`."""
        counters = self.counters
        for call in self.calls:
            statements = [self.root] if call is self.calls[0] else call.tree.body
            counters.add_stores(statements, call.scope)
            self._effects.add(statements, call.scope)
        counters.changed = self._effects.changed
        for depth in range(1, len(self.calls)):
            for name, _ in self._arguments(depth):
                key = self.calls[depth].scope.key(name)
                counters.stores[key] = counters.stores.get(key, 0) + 2
        while True:
            known, needed = counters.knowledge, set(counters.needed)
            self._begin_pass()
            functions = self._functions()
            if counters.knowledge != known:
                counters.needed = set()
            elif counters.needed == needed:
                break
        # Batches without a step mean that a library accumulates gradients out of sight.
        if self._has_other_optimizer if self._skips_steps else self._missed_steps:
            functions["run"][:0] = _DOUBT
        head = "global " + ", ".join(["steps", "synced", *counters.names.values()])
        each = (_under(f"def {name}():", [head, *lines]) for name, lines in functions.items())
        return "\n".join(line for lines in each for line in lines)

    def _functions(self) -> Dict[str, Lines]:
        functions = {"run": self._resume(self.root, Where(0))}
        for depth, call in enumerate(self.calls[1:], 1):
            functions[f"call{depth}"] = self._block(call.tree.body, Where(depth))
            functions[f"resume{depth}"] = self._resume_block(call.tree, Where(depth))
        return functions

    def _resume_block(self, holder: Any, where: Where) -> Lines:
        """Returns the rest of the block of `holder` that is running."""
        path = self.calls[where.depth].path
        inner = path[path.index(holder) + 1] if holder in path else path[0]
        block = next(block for block in stack.blocks(holder) if inner in block)
        rest = block[block.index(inner) + 1 :]
        if isinstance(holder, ast.Try) and block is holder.body:
            rest += holder.orelse + holder.finalbody
        return self._resume(inner, where) + self._block(rest, where)

    def _resume(self, node: Any, where: Where) -> Lines:
        if node is self.calls[where.depth].path[-1] and not self.counts_turns:
            return self._next_call(node, where, "resume")
        if isinstance(node, stack.LOOPS):
            return self._loop(node, where, is_running=True)
        return self._resume_block(node, where)

    def _block(self, statements: List[Any], where: Where) -> Lines:
        lines = self._branch(statements, where)
        for index, node in enumerate(statements):
            own = self._statement(node, where)
            lines += own
            # After `if epoch % 50: continue`, the rest of the block is a branch too.
            if own[1:] in ([" continue"], [" return"]) and isinstance(node, ast.If):
                return lines + self._block(statements[index + 1 :], where._replace(branch=node))
        return lines

    def _branch(self, statements: List[Any], where: Where) -> Lines:
        """Returns the line that notes each run of a block, if that is work beside the steps."""
        call = self.calls[where.depth]
        whole = [x for x in statements if not isinstance(x, (ast.If, ast.With, ast.Try))]
        if (
            not where.branch
            or set(statements) & set(call.path)
            or not wording.does_work(walk(whole))
        ):
            return []
        lines = {line for node in whole for line in lines_of(node)}
        branch = Branch(stack.place(call.scope, where.branch), call.scope.code, lines)
        if branch not in self.branches:
            self.branches.append(branch)
        return [f"ran({self.branches.index(branch)}, steps)"]

    def _statement(self, node: Any, where: Where) -> Lines:
        call = self.calls[where.depth]
        if node is call.path[-1]:
            return self._next_call(node, where, "call")
        lines = self._side_effects(node, where)
        if isinstance(node, ast.If):
            return lines + self._if(node, node.test, node.body, node.orelse, where)
        if isinstance(node, stack.LOOPS):
            return lines + self._loop(node, where, is_running=False)
        if isinstance(node, ast.With):
            return lines + self._accumulation(node, where) + self._block(node.body, where)
        if isinstance(node, ast.Try):
            lines += self._block(node.body + node.orelse + node.finalbody, where)
            for handler in node.handlers:
                self._block(handler.body, where._replace(unknown_test=handler))
                leaves = any(map(_leaves, walk(handler.body)))
                lines += _DOUBT if leaves and not wording.is_mishap(handler.type or handler) else []
            return lines
        if _leaves(node) or isinstance(node, ast.Raise):
            return lines + self._exit(node, where)
        if not isinstance(node, stack.DEFINITIONS):
            for block in filter(None, stack.blocks(node)):
                lines += self._block(block, where._replace(unknown_test=node))
        return lines + self._assignment(node, where)

    def _side_effects(self, node: Any, where: Where) -> Lines:
        """Looks for other steps, and other trainings, in a statement's own expressions."""
        call, nodes = self.calls[where.depth], list(own_nodes(node))
        lines: Lines = []
        for inner in nodes:
            if type(inner).__name__ == "NamedExpr":
                lines += self.counters.assign(inner.target, call.scope, None, call.scope)
            if inner is not call.call:
                lines += self._hidden_effects(self._effects.statements_of(inner))
            if call.is_repeated_by(inner) and call.call:
                is_same = call is self.calls[-1] and ast.dump(inner) == ast.dump(call.call)
                return ["steps += 1"] if is_same and not where.unknown_test else list(_DOUBT)
        if wording.steps_an_optimizer(nodes):
            self._has_other_optimizer = True
            lines += _DOUBT if where.loop and where.loop not in self.loops else []
        return lines + (_DOUBT if wording.begins_new_training(nodes) else [])

    def _hidden_effects(self, statements: List[Any]) -> Lines:
        """Looks for an exit, or for more steps, in functions that are called beside the step."""
        nodes = list(walk(statements))
        loops = list(walk([node for node in nodes if isinstance(node, stack.LOOPS)]))
        self._has_other_optimizer = self._has_other_optimizer or wording.steps_an_optimizer(nodes)
        trains = wording.steps_an_optimizer(loops) or any(map(self.calls[-1].is_repeated_by, loops))
        return list(_DOUBT) if trains or any(map(wording.ends_on_purpose, nodes)) else []

    def _assignment(self, node: Any, where: Where) -> Lines:
        scope, value = self.calls[where.depth].scope, getattr(node, "value", None)
        if isinstance(node, ast.AugAssign):
            value = ast.BinOp(node.target, node.op, node.value)
        lines: Lines = []
        for target in _targets(node):
            if self.epoch_loop not in self.loops[:1] or self._reads_epoch(value, scope):
                self.counters.resized.update(self.counters.keys(target, scope))
            lines += self.counters.assign(
                target, scope, None if where.unknown_test else value, scope
            )
        return lines

    def _reads_epoch(self, value: Any, scope: Scope) -> bool:
        """True if a value's length may differ between epochs. A random seed does not change it."""
        if value is None:
            return True
        counters, nodes = self.counters, list(walk([value]))
        changing = (set(counters.stores) - counters.unknown) | counters.resized
        if wording.takes_next(nodes):
            return True
        # A slice of something that the loops assign may be shorter each time.
        slices = (x for x in nodes if isinstance(getattr(x, "slice", None), ast.Slice))
        if any(counters.varies(x, scope) for x in slices):
            return True
        if wording.is_random(nodes):
            return False
        return bool(counters.keys(value, scope) & changing)

    def _next_call(self, node: Any, where: Where, verb: str) -> Lines:
        """Returns the lines for the statement that leads to the step, or is the step."""
        call, depth = self.calls[where.depth], where.depth + 1
        self._skips_steps = self._skips_steps or bool(where.branch)
        lines = list(_DOUBT) if where.unknown_test else []
        if call is self.calls[-1]:
            if call.call and self.counters.varies(call.call.func, call.scope):
                lines += _DOUBT  # Another optimizer may take over, as when layers train in turn.
            lines.append("steps += synced" if self.counters.accumulates else "steps += 1")
        else:
            scope = self.calls[depth].scope
            for name, value in self._arguments(depth) if verb == "call" else ():
                lines += self.counters.assign(ast.Name(name, ast.Store()), scope, value, call.scope)
            lines.append(f"{verb}{depth}()")
            has_result = isinstance(self.calls[depth].tree.body[-1], ast.Return)
            if has_result and isinstance(node, ast.Assign) and node.value is call.call:
                return lines  # Each `return` assigns the result.
        if any(stack.blocks(node)) and call.call:  # The call is in the head of an `if` or a loop.
            return lines + _DOUBT
        return lines + (self._exit(node, where) if _leaves(node) else self._assignment(node, where))

    def _arguments(self, depth: int) -> List[Tuple[str, Any]]:
        """Returns the parameters that differ from call to call, with their values or None."""
        caller, code = self.calls[depth - 1], self.calls[depth].scope.code
        names = list(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
        call, given = caller.call, {}
        is_function = isinstance(self.calls[depth].tree, ast.FunctionDef)
        if call is None or not is_function or not self.counters.varies(call, caller.scope):
            return []
        arguments = self.calls[depth].tree.args
        packed = [(x.arg, None) for x in (arguments.vararg, arguments.kwarg) if x]
        is_spread = any(isinstance(x, ast.Starred) for x in call.args) or any(
            not x.arg and self.counters.varies(x.value, caller.scope) for x in call.keywords
        )
        if stack.last_name(call.func) != code.co_name or is_spread:
            return [*((name, None) for name in names), *packed]
        if names[:1] in (["self"], ["cls"]):
            given[names.pop(0)] = getattr(call.func, "value", call.func)
        given.update(zip(names, call.args))
        given.update((x.arg, x.value) for x in call.keywords if x.arg in names)
        varying = [(x, y) for x, y in given.items() if self.counters.varies(y, caller.scope)]
        return [*varying, *packed]

    def _exit(self, node: Any, where: Where) -> Lines:
        test, is_skip = where.unknown_test, isinstance(node, ast.Continue)
        if isinstance(node, (ast.Break, ast.Continue)) and where.loop not in self.loops:
            return []
        lines = self._result(node, where) if isinstance(node, ast.Return) else []
        if test:
            is_error = isinstance(node, ast.Raise) and not wording.ends_on_purpose(node)
            if is_error or (is_skip and wording.is_about_odd_batch(test)):
                return []
            if not isinstance(test, ast.expr) or not wording.is_about_results(test):
                return list(_DOUBT)
            self.caveats.add("early-stopping")
            return []
        if is_skip or (isinstance(node, ast.Return) and where.branch and not where.loop):
            self._skips_steps = True
        elif where.loop is self.root or not self._ends_only_its_pass(node, where):
            self.has_limit = self.has_limit or bool(where.loop or where.branch or not where.depth)
        if isinstance(node, (ast.Break, ast.Continue)):
            return ["continue" if is_skip else "break"]
        return [*lines, "return" if isinstance(node, ast.Return) else "raise End"]

    def _ends_only_its_pass(self, node: Any, where: Where) -> bool:
        """True for a `break` that depends on nothing but the variable of its own loop."""
        if not isinstance(node, ast.Break) or where.loop is self.epoch_loop:
            return False
        counters, scope = self.counters, self.calls[where.depth].scope
        read = counters.keys(where.branch and where.branch.test, scope) & set(counters.stores)
        return read <= counters.keys(getattr(where.loop, "target", None), scope)

    def _result(self, node: ast.Return, where: Where) -> Lines:
        caller, scope = self.calls[where.depth - 1], self.calls[where.depth].scope
        statement = caller.path[-1] if where.depth else None
        if not isinstance(statement, ast.Assign) or statement.value is not caller.call:
            return []
        value = None if where.unknown_test else node.value
        each = (self.counters.assign(x, caller.scope, value, scope) for x in statement.targets)
        return [line for lines in each for line in lines]

    def _if(self, node: Any, test: Any, body: List[Any], other: List[Any], where: Where) -> Lines:
        try:
            code = self.counters.translate(test, self.calls[where.depth].scope)
            if not code.varies:
                return self._block(body if self.counters.namespace[code.text] else other, where)
        except Unknown:
            if not isinstance(test, ast.BoolOp):
                where = where._replace(unknown_test=test)
                return self._block(body, where) + self._block(other, where)
            # One part of `a and b` or of `a or b` may still be known.
            is_or, scope = isinstance(test.op, ast.Or), self.calls[where.depth].scope
            if any(self.counters.is_always(is_or, part, scope) for part in test.values):
                return self._block(body if is_or else other, where)
            first, *rest = test.values
            second = ast.BoolOp(test.op, rest) if len(rest) > 1 else rest[0]
            inner = [ast.copy_location(ast.If(second, body, other), node)]
            return self._if(node, first, body if is_or else inner, inner if is_or else other, where)
        path, where = self.calls[where.depth].path, where._replace(branch=node)
        yes, no = self._block(body, where), self._block(other, where)
        if node in path and wording.may_train(walk(other if set(path) & set(body) else body)):
            yes[:0] = no[:0] = _DOUBT  # The other side may train in another way.
        lines = _under(f"if {code.text}:", yes) + (_under("else:", no) if no else [])
        return lines if yes or no else []

    def _accumulation(self, node: Any, where: Where) -> Lines:
        """Follows Accelerate, which steps after a number of batches and after the last one."""
        scope = self.calls[where.depth].scope
        lines: Lines = []
        for item in node.items:
            value = None if where.unknown_test else item.context_expr  # It may be a progress bar.
            lines += self.counters.assign(item.optional_vars, scope, value, scope)
            function: Any = getattr(item.context_expr, "func", None)
            if stack.last_name(function) == "accumulate" and node in self.calls[where.depth].path:
                self.counters.accumulates = self._skips_steps = True
                state = ast.Attribute(function.value, "gradient_state", ast.Load())
                settings = self.counters.now.value(
                    ast.Attribute(state, "plugin_kwargs", ast.Load()), scope
                )
                every, index = int(settings.value.get("num_steps", 1)), len(self.loops) - 1
                lines.append(
                    f"synced = (turn{index} + 1) % {every} == 0 or turn{index} + 1 == size{index}"
                )
        return lines

    def _loop(self, node: Any, where: Where, is_running: bool) -> Lines:
        counters, scope = self.counters, self.calls[where.depth].scope
        inside = where._replace(loop=node)
        if self.counts_turns and node not in self.loops and turns.size_now(node, scope, counters):
            self.loops.append(node)
        if node not in self.loops:
            lines = self._assignment(node, where)
            with counters.hiding(getattr(node, "target", None), scope):
                lines += self._block(node.body, inside._replace(unknown_test=node))
            return lines + self._block(node.orelse, where._replace(unknown_test=node))
        index = self.loops.index(node)
        is_last = index == len(self.loops) - 1
        loop = turns.Loop(node, index, scope, counters)
        head = loop.head(
            is_running and not self.counts_turns, self.loader_position if is_last else None
        )
        self._missed_steps = self._missed_steps or (is_last and loop.position > 0)
        body = self._block(turns.conditions(node) + node.body, inside)
        if self.counts_turns:
            body[:0] = ["steps += 1"] if node is self.root else []
        elif self.epoch_loop in self.loops[index + 1 :]:
            body[:0] = _DOUBT  # Each turn may train another model, as in cross-validation.
        if node is self.epoch_loop:
            body.insert(0, "epoch_starts.append(steps)")
        if is_running and not self.counts_turns:
            rest = _under(
                f"if first{index}:", [f"first{index} = False", *self._resume_block(node, inside)]
            )
            head.insert(0, f"first{index} = True")
            body = rest + _under("else:", body)
        after = self._block(node.orelse, where)
        if isinstance(node, ast.While):
            return head[:-1] + _under(head[-1], body) + (_DOUBT if after else [])
        if body == ["steps += 1"] and not loop.has_variables:
            return [*head[:-1], f"steps += size{index}", *after]
        return head[:-1] + _under(head[-1], body) + (_under("else:", after) if after else [])


def _under(head: str, lines: Lines) -> Lines:
    return [head, *(" " + line for line in lines or ["pass"])]


def _leaves(node: Any) -> bool:
    return isinstance(node, (ast.Break, ast.Continue, ast.Return)) or wording.ends_process(node)


def _targets(node: Any) -> List[Any]:
    found = getattr(node, "targets", None) or [getattr(node, "target", None)]
    return [target for target in found if target]
