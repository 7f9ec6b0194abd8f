"""Makes runs that `--quick` stopped in different places cover the same work."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from statistics import fmean

from runner.analysis.runs.merge import MergedTarget, Point
from runner.analysis.runs.rounding import with_resolution
from runner.analysis.runs.timed_run import TimedRun
from runner.analysis.runs.training import sort_into_kinds
from runner.results.events import Stop

Program = tuple[object, ...]
"""Commands have the same Program if they run one script, with any arguments, timed in one way."""
FitCounts = dict[Program, int]

_SCRIPT = re.compile(r"[^-=][^=]*\.(?:py|ipynb|sh|R|jl|js)")
_INTERPRETER = re.compile(r"python[\d.]*|(?:ba|da|z)?sh")


def program_at(target: MergedTarget, point: Point) -> Program:
    manifest = target.manifest
    return manifest.imported, _script_of(target.cases[point].launch.command), manifest.epoch_pattern


def _script_of(command: Sequence[str]) -> tuple[str, ...]:
    """Returns the script or module, also inside `sh -c`; else the inline code or the executable."""
    words = [word.strip("'\";") for argument in command for word in argument.split()]
    for before, word in zip(["", *words], words, strict=False):
        if _SCRIPT.fullmatch(word):
            return (str(PurePosixPath(word)),)
        if before == "-m" and not any(map(_SCRIPT.fullmatch, words)):
            return (word,)
    if command and _INTERPRETER.fullmatch(PurePosixPath(command[0]).name):
        arguments = [argument for argument in command[1:] if not argument.startswith("-")]
        return tuple(arguments[:1])
    return tuple(command[:1])


def fits_covered(targets: Iterable[MergedTarget]) -> FitCounts:
    """Returns, for each program, the smallest number of fits that a stopped run reached."""
    covered: FitCounts = {}
    for target in targets:
        for point, case_runs in target.cases.items():
            for run in case_runs.counted:
                if run.ended.status == "ok" and run.all(Stop):
                    program, fits = program_at(target, point), len(TimedRun.of(run).fits)
                    covered[program] = min(fits, covered.get(program, fits))
    return covered


def aligned(
    targets: Mapping[str, MergedTarget], point: Point, covered: FitCounts
) -> dict[str, list[TimedRun]]:
    """Returns each target's counted runs, without the fits that a stopped run never reached."""
    programs = {name: program_at(target, point) for name, target in targets.items()}
    runs = {}
    for name, target in targets.items():
        stored = (with_resolution(run, target.manifest) for run in target.cases[point].counted)
        whole = map(TimedRun.of, stored)
        fits = covered.get(programs[name])
        runs[name] = [run.with_first_fits(fits) if fits else run for run in whole]
    for name in runs if covered else ():
        peers = [run for other in runs if programs[other] == programs[name] for run in runs[other]]
        runs[name] = [_with_callbacks(run, peers) for run in runs[name]]
    return runs


def _with_callbacks(run: TimedRun, peers: Sequence[TimedRun]) -> TimedRun:
    """Adds the callback time that `peers` measured to a projection that could not time any.

    Without it, only the slow target would lack its callbacks, which could reverse the winner.
    """
    projection = run.projection
    if projection is None or "callbacks" not in projection.stop.caveats:
        return run
    index = next(index for index, fit in enumerate(run.fits) if fit.projection)
    seen = [
        (epoch.callback_seconds, epoch.step_seconds)
        for peer in peers
        for fit in peer.fits[index : index + 1]
        for epoch in fit.epochs[1:] or fit.epochs
        if epoch.callback_seconds and epoch.step_seconds
    ]
    if not seen:
        return run
    fits = list(run.fits)
    callback_seconds, step_seconds = map(fmean, zip(*seen, strict=True))
    projection = projection.with_callbacks(callback_seconds, step_seconds)
    fits[index] = replace(fits[index], projection=projection)
    return replace(run, fits=fits, kinds=sort_into_kinds(fits))
