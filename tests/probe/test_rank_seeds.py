"""Seeds go by rank, whichever process starts first."""

import json

import pytest

from tests.probe.harness import SCRIPTS, run

pytestmark = pytest.mark.real

LAUNCH = """
    import json, os, random, subprocess, sys
    draw = "import random; print(random.random(), flush=True)"
    child = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {draw!r}])"
    said = {"launcher": random.random()}
    for rank in sys.argv[2:]:
        env = {**os.environ, sys.argv[1]: rank}
        lines = subprocess.check_output([sys.executable, "-c", f"{draw}; {child}"], env=env)
        said[rank] = [float(line) for line in lines.split()]
    print("SAID", json.dumps(said))
"""


@pytest.mark.parametrize("variable", ["RANK", "LOCAL_RANK"])
def test_ranks_share_the_seed_of_their_launcher_and_their_workers_do_not(tmp_path, variable):
    first, second = (
        run(tmp_path / order, LAUNCH, args=[variable, *order], seed=7).ok().said
        for order in ("01", "10")
    )
    assert first == second
    assert first["launcher"] == first["0"][0] == first["1"][0]
    assert len({first["launcher"], first["0"][1], first["1"][1]}) == 3


def test_torch_ranks_start_alike_and_differ_once_they_train(tmp_path, torch_python):
    result = run(tmp_path, SCRIPTS / "seeded_ranks.py", python=torch_python, seed=7).ok()
    spawned, launched = (
        [json.loads((result.workdir / f"{name}{rank}.json").read_text()) for rank in (0, 1)]
        for name in ("spawn", "torchrun")
    )
    for zero, one in (spawned, launched):
        assert zero["before"] == one["before"]
        assert zero["after"] != one["after"]
        assert len({*zero["workers"], *one["workers"]}) == 4
        assert zero["own_seed"] == one["own_seed"] == 7
    assert [rank["after"] for rank in spawned] == [rank["after"] for rank in launched]
