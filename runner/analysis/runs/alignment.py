"""Makes runs that `--quick` stopped in different places stand for the same work."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from runner.analysis.runs.merge import Point, Pool
from runner.analysis.runs.program import program_of
from runner.analysis.runs.timed_run import TimedRun
from runner.analysis.runs.training import Fit, sort_into_kinds
from runner.results.events import Stop

Program = tuple[object, ...]


def program_at(pool: Pool, point: Point) -> Program:
    manifest = pool.manifest
    return manifest.imported, program_of(pool.shares[point].launch.command), manifest.epoch_pattern


def fits_covered(pools: Iterable[Pool]) -> dict[Program, int]:
    """A fast target or case may get through the fit in which a slow one was stopped."""
    covered: dict[Program, int] = {}
    for pool in pools:
        for point, share in pool.shares.items():
            for run in share.counted:
                if run.ended.status == "ok" and run.all(Stop):
                    program, fits = program_at(pool, point), len(TimedRun.of(run).fits)
                    covered[program] = min(fits, covered.get(program, fits))
    return covered


def aligned(
    pools: Mapping[str, Pool], point: Point, covered: Mapping[Program, int]
) -> dict[str, list[TimedRun]]:
    """The runs that count, by target."""
    programs = {name: program_at(pool, point) for name, pool in pools.items()}
    runs = {}
    for name, pool in pools.items():
        whole = map(TimedRun.of, pool.shares[point].counted)
        fits = covered.get(programs[name])
        runs[name] = [run.with_only(fits) if fits else run for run in whole]
    for name in runs if covered else ():
        peers = [run for other in runs if programs[other] == programs[name] for run in runs[other]]
        runs[name] = [_with_callbacks(run, peers) for run in runs[name]]
    return runs


def _with_callbacks(run: TimedRun, peers: Sequence[TimedRun]) -> TimedRun:
    """Leaving them out on the slow side alone could reverse the winner."""
    projection = run.projection
    if projection is None or "callbacks" not in projection.stop.caveats:
        return run
    at = next(at for at, fit in enumerate(run.fits) if fit.projection)
    seen = [
        (epoch.callback_seconds, epoch.step_seconds)
        for peer in peers
        for fit in peer.fits[at : at + 1]
        for epoch in fit.epochs[1:] or fit.epochs
        if epoch.callback_seconds and epoch.step_seconds
    ]
    if not seen:
        return run
    fits: list[Fit] = list(run.fits)
    fits[at] = replace(
        fits[at], projection=projection.with_callbacks(*map(fmean, zip(*seen, strict=True)))
    )
    return replace(run, fits=fits, kinds=sort_into_kinds(fits))
