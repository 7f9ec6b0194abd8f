from pathlib import Path

import numpy as np
import pytest

from runner.examples import example_names
from tests.examples.running import compare_example, found


@pytest.mark.parametrize("name", example_names())
def test_every_example_is_a_whole_job_that_the_docs_describe(cli, name):
    assert cli.runner("init", name).code == 0
    assert cli.runner("compare", "job.yaml", "--dry-run").code == 0
    assert f"**`{name}`**" in (Path(__file__).parents[2] / "docs/examples.md").read_text()


@pytest.mark.real
def test_fast_rcnn_learns_and_writes_its_scores(cli):
    done = compare_example(cli, "fast-rcnn", "--only", "cpu", epochs=3, images=192)
    (run,) = done.runs("cpu")
    # Chance is 25%, and the validation images are the test set.
    assert run["final_metrics"]["val_accuracy"] > 0.75
    assert float(done.log("cpu").partition("test accuracy:")[2].split()[0]) > 0.75
    assert list(run["phase_seconds"]) == ["train", "write-test", "write-train"]
    assert np.load(Path(run["outputs"], "scores-test.npy")).shape == (48, 16, 4)
    assert np.load(Path(run["outputs"], "scores-train.npy")).shape == (192, 16, 4)


@pytest.mark.slow
@pytest.mark.real
def test_fast_rcnn_compiles_under_xla_as_it_must_on_a_gpu(cli):
    cli.runner("init", "fast-rcnn")
    cli.job(command="python fast_rcnn.py --epochs 1 --images 64", xla=True, engine="process")
    assert cli.compare().case["targets"]["a"]["setup"]["xla"] is True


@pytest.mark.real
def test_fit_loop_blames_only_the_fit_for_each_sample(cli):
    case = compare_example(cli, "fit-loop", api="functional", samples=30).case
    runs = {name: target["runs"][0] for name, target in case["targets"].items()}
    assert [len(run["epoch_seconds"]) for run in runs.values()] == [30, 1, 30]
    assert case["speedups"]["train-on-batch"]["steady"]["ratio"] > 2
    ((target, finding),) = found(case, "fit-in-loop").items()
    assert (target, finding["evidence"]["fit_calls"]) == ("fit-per-sample", 30)
    assert finding["evidence"]["lost_share"] > 0.5


@pytest.mark.images
@pytest.mark.docker
def test_tf_versions_times_real_epochs_on_three_tensorflows(work):
    one_fit, each = compare_example(work, "tf-versions", engine="docker").report["cases"]
    versions = [target["setup"]["versions"] for target in each["targets"].values()]
    assert [v["python"][:4] for v in versions[:2]] == ["3.6.", "3.7."]
    assert [v["tensorflow"] for v in versions[:2]] == ["1.12.0", "2.1.0"]
    assert int(versions[2]["keras"].split(".")[0]) >= 3
    for case, epochs in ((one_fit, 1), (each, 100)):
        for target in case["targets"].values():
            (run,) = target["runs"]
            assert len(run["epoch_seconds"]) == len(run["loss"]) == epochs
            assert all(run["loss"])
            assert 0 < sum(run["epoch_seconds"]) <= run["train_seconds"] < run["wall_seconds"]
            events = Path(run["log"]).with_name("events.jsonl").read_text()
            assert '"type":"device","kind":"cpu"' in events
    assert all(speedup["train"]["ratio"] < 0.7 for speedup in each["speedups"].values())


@pytest.mark.real
def test_array_loading_reads_the_disk_only_when_cold_and_touched(cli, engine):
    # In a container, the two formats that show the trap are enough.
    only = ["--only=npy", "--only=mmap"] if engine == "docker" else []
    done = compare_example(cli, "array-loading", *only, engine=engine, megabytes=40, epochs=2)
    cold, warm = (case["targets"] for case in done.report["cases"])

    def share_read(target, phase):
        return target["phases"][phase]["disk_read_bytes"] / 80e6

    for name in cold:
        assert share_read(cold[name], "load and touch") == pytest.approx(1, abs=0.1)
        assert share_read(warm[name], "load and touch") < 0.1
        assert (share_read(cold[name], "load only") < 0.5) == (name == "mmap")
    assert len({target["runs"][0]["final_metrics"]["total"] for target in cold.values()}) == 1


@pytest.mark.real
def test_sequence_padding_learns_the_same_under_the_mask_and_buckets_are_faster(cli):
    done = compare_example(cli, "sequence-padding", epochs=2, sequences=128)
    longest, per_batch, buckets = (done.runs(name)[0]["loss"] for name in done.case["targets"])
    assert longest == pytest.approx(per_batch, rel=1e-3)
    assert buckets[1] < buckets[0]
    # The steps alone, since one of TensorFlow's idle waits can outweigh so short an epoch.
    steps = {name: target["split"]["steps"] for name, target in done.case["targets"].items()}
    assert steps["buckets"] < steps["longest"]


@pytest.mark.real
def test_batch_size_gives_each_case_larger_steps(cli):
    report = compare_example(cli, "batch-size", "--only=one-core", epochs=2, steps=10).report
    assert [case["params"]["batch_size"] for case in report["cases"]] == [4, 128, 4096]
    small, _, large = (case["targets"]["one-core"] for case in report["cases"])
    assert large["setup"]["cores"] == 1
    assert large["steady"]["seconds"] > small["steady"]["seconds"]
    assert large["runs"][0]["loss"][1] < large["runs"][0]["loss"][0]
