"""Compiled code is kept between runs, with real torch.compile and real JAX."""

import pytest

from tests.probe.harness import run

pytestmark = pytest.mark.real

JAX = """
    import json, os
    {before}
    import jax
    {after}
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    events = []
    jax.monitoring.register_event_listener(lambda event, **_: events.append(event.split("/")[-1]))
    for _ in range(2):
        jax.jit(lambda x: x * 2)(1.0)
        jax.clear_caches()
    print("SAID", json.dumps([event for event in events if event.startswith("cache_")]))
"""
TORCH = """
    import json, os, torch
    from torch._dynamo.utils import counters
    {after}
    torch.compile(lambda x: x.sin() + 1)(torch.ones(4))
    print("SAID", json.dumps(counters["inductor"]))
"""


@pytest.mark.parametrize(
    "script",
    [
        JAX.format(before="", after="jax.config.update('jax_compilation_cache_dir', MINE)"),
        pytest.param(
            JAX.format(before="os.environ['JAX_COMPILATION_CACHE_DIR'] = MINE", after=""),
            marks=pytest.mark.slow,
        ),
    ],
    ids=["option", "variable"],
)
def test_a_jax_cache_is_filled_by_the_first_run_and_only_read_by_the_next(tmp_path, script):
    mine = tmp_path / "mine"
    script, kept = script.replace("MINE", repr(str(mine))), str(tmp_path / "kept")
    first, second = (run(tmp_path / name, script, compiled_in=kept).ok() for name in "ab")
    assert (first.said, first.exit.cache_grew) == (["cache_misses", "cache_hits"], True)
    assert (second.said, second.exit.cache_grew) == (["cache_hits", "cache_hits"], False)
    assert not mine.exists()


def test_a_run_that_compiles_afresh_finds_no_earlier_code_and_is_not_set_aside(tmp_path):
    script = """
        import json, os
        entry = os.path.join(os.environ["TRITON_CACHE_DIR"], "kernel")
        print("SAID", json.dumps(os.path.exists(entry)))
        os.makedirs(entry, exist_ok=True)
    """
    kept = str(tmp_path / "kept")
    assert run(tmp_path / "a", script, compiled_in=kept).ok().exit.cache_grew
    fresh = run(tmp_path / "b", script, compiled_in=kept, compile_afresh=True).ok()
    assert (fresh.said, fresh.exit.cache_grew) == (False, False)


def test_the_variables_name_the_runs_own_folders(tmp_path):
    script = """
        import json, os
        print("SAID", json.dumps({k: v for k, v in os.environ.items() if "_CACHE_DIR" in k}))
    """
    plain = run(tmp_path / "a", script).ok()
    assert "JAX_COMPILATION_CACHE_DIR" not in plain.said

    names = ["JAX_COMPILATION_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"]
    named = run(tmp_path / "b", script, env=dict.fromkeys(names, tmp_path / "mine")).ok()
    assert all(named.said[name].startswith(str(named.scratch)) for name in names)


def test_inductor_keeps_nothing_outside_the_run(tmp_path, torch_python):
    script = f"""
        import json, os
        from torch._inductor import codecache
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = {str(tmp_path / "mine")!r}
        print("SAID", json.dumps([codecache.cache_dir(), codecache._HEADER_DIR]))
    """
    result = run(tmp_path, script, python=torch_python).ok()
    assert [folder.startswith(str(result.scratch)) for folder in result.said] == [True, True]


@pytest.mark.slow
@pytest.mark.parametrize("after", ["", "os.environ['TORCHINDUCTOR_CACHE_DIR'] = os.getenv('MINE')"])
def test_torch_compile_fills_the_cache_once(tmp_path, torch_python, after):
    shared = tmp_path / "shared"
    shared.mkdir()
    env = {"TMPDIR": shared, "MINE": shared / "mine"}
    options = {"python": torch_python, "env": env, "compiled_in": str(tmp_path / "kept")}
    first, second = (run(tmp_path / n, TORCH.format(after=after), **options).ok() for n in "ab")
    assert (first.said.get("fxgraph_cache_miss"), first.exit.cache_grew) == (1, True)
    assert (second.said.get("fxgraph_cache_hit"), second.exit.cache_grew) == (1, False)
    assert list(shared.iterdir()) == []
