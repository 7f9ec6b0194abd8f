"""Judges what a line of the script is for, by the names in it. All of these are judgements."""

import ast
import re
from typing import Any, Iterable, Iterator

from runner_probe.job.quick.source.stack import last_name, words

_EARLY_STOP = re.compile(
    r"(?i)(?<![a-z])(is)?(nan|inf)\b|finite|patience|early|best|improv|converg|plateau|bad_|prune"
)
_RESULTS = re.compile(r"(?i)loss|(?<![a-z])(acc(?!el|um)|err)|metric|score|reward")
_COUNT = re.compile(r"(?i)\blen\b|(step|iter|iteration|epoch|count)s?\b")
_ERROR = re.compile(r"(?<!Timeout)Error$|Exception$|^$|^e(rr|rror|xc?)?$")
_BUDGET = re.compile(r"(?i)time|elapsed|token|(max|total|num)_?(train_)?(step|iter|update)")
_ODD_BATCH = re.compile(r"(?i)\b(shape|size|len|numel)\b")
_MISHAP = re.compile(r"Interrupt|OutOfMemory|RuntimeError")
_NEW_TRAINING = re.compile(
    r"(?i)^(adam\w*|sgd|rmsprop|adagrad|adadelta|lbfgs|init|trainer)$|optimizers?$|train_?state"
)
_SHUFFLES = re.compile(r"permutation|randperm|shuffle|fold_in|PRNGKey|default_rng|RandomState")
_TRAINS = re.compile(r"(?i)step|train|update|fit|optim")
_PRINTS = re.compile(r"(?i)print|(^|_)log(ger|ging|s)?($|_)|writer|wandb|tqdm|bar$|progress|^sys$")
_IS_QUICK = re.compile(
    r"^(abs|all|any|bool|dict|enumerate|float|format|int|isinstance|len|list|max|min|range|round"
    r"|sorted|str|sum|tuple|zip|append|clear|extend|get|items|join|keys|values|update|reset\w*"
    r"|item|cpu|detach|numpy|tolist|mean|average|size|result|compute|device_get|block_until_ready"
    r"|synchronize|tree_map|map|exp|sqrt|cos|time|perf_counter|monotonic|now|strftime|timedelta"
    r"|write|flush|display|info|debug|warning|add_scalars?|set_description|set_postfix\w*|exit"
    r"|get_metrics|stack_forest|estimate_mfu|zero_grad"
    r"|get_last_lr|get_lr|\w*memory_(allocated|reserved)|\w*(Error|Exception))$"
)


def is_about_results(test: Any) -> bool:
    """True for a test of how well the training goes, as in early stopping."""
    text = words(test)
    is_result = _RESULTS.search(text) and not _COUNT.search(text)  # Not `len(losses) > 100`.
    return bool(is_result or _EARLY_STOP.search(text)) and not _BUDGET.search(text)


def is_about_odd_batch(test: Any) -> bool:
    is_identity = isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Is)
    return is_identity or bool(_ODD_BATCH.search(words(test))) or is_about_results(test)


def is_mishap(exception: Any) -> bool:
    return bool(_MISHAP.search(words(exception)))


def begins_new_training(nodes: Iterable[Any]) -> bool:
    return any(_NEW_TRAINING.search(last_name(call.func)) for call in _calls(nodes))


def is_random(nodes: Iterable[Any]) -> bool:
    return any(_SHUFFLES.search(words(call.func)) for call in _calls(nodes))


def takes_next(nodes: Iterable[Any]) -> bool:
    return any(last_name(call.func) in ("next", "pop", "popleft") for call in _calls(nodes))


def may_train(nodes: Iterable[Any]) -> bool:
    return any(_TRAINS.search(last_name(call.func)) for call in _calls(nodes))


def steps_an_optimizer(nodes: Iterable[Any]) -> bool:
    steps = (call for call in _calls(nodes) if last_name(call.func) == "step")
    return any("opt" in words(call).lower() for call in steps)


def ends_process(statement: Any) -> bool:
    call = statement.value if isinstance(statement, ast.Expr) else None
    return isinstance(call, ast.Call) and last_name(call.func) in ("exit", "quit", "_exit")


def ends_on_purpose(statement: Any) -> bool:
    """True for an exit, and for a `raise` of something that is no error."""
    if isinstance(statement, ast.Raise):
        return not _ERROR.search(last_name(getattr(statement.exc, "func", statement.exc)))
    return ends_process(statement)


def does_work(nodes: Iterable[Any]) -> bool:
    """True if the nodes call something that does more than print, log or compute a number."""
    for call in _calls(nodes):
        names = words(call.func).split()
        is_schedule = last_name(call.func) == "step" and "sched" in " ".join(names)
        is_quick = is_schedule or _IS_QUICK.match(last_name(call.func))
        if not is_quick and not any(map(_PRINTS.search, names)):
            return True
    return False


def _calls(nodes: Iterable[Any]) -> Iterator[ast.Call]:
    return (node for node in nodes if isinstance(node, ast.Call))
