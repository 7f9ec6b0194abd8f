import pytest

from tests.job.samples import RUN


@pytest.mark.parametrize(
    ("written", "resolved"),
    [("", None), ("environment: Auto", "auto"), ("environment: none", "none")],
)
def test_the_words_are_kept_and_a_job_may_say_nothing(load, written, resolved):
    assert load(RUN + written).targets[0].environment == resolved


def test_a_path_becomes_relative_to_the_jobs_folder(load, folder):
    (folder / "uv.lock").touch()
    assert load(f"{RUN}environment: {folder}/./uv.lock").targets[0].environment == "uv.lock"


def test_a_dockerfile_selects_the_docker_engine(load, folder):
    (folder / "Dockerfile.train").touch()
    assert load(RUN + "environment: Dockerfile.train").targets[0].engine == "docker"


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("environment: environmnt.yml", "did you mean 'environment.yml'"),
        ("environment: conda", "is not auto, none, or the path of"),
        ("environment: [TOKEN=hunter2]", "did you mean 'env'"),
        ("environment: TOKEN=hunter2", "did you mean 'env'"),
        ("environment: environment.yml\nimage: mine", "cannot go with `image`"),
        ("environment: environment.yml\npython: /bin/sh", "an interpreter's path"),
        ("environment: Dockerfile\nengine: process", "cannot go with `engine: process`"),
        ("environment: Dockerfile\npython: 3.12", "cannot go with `python`"),
    ],
)
def test_an_environment_that_cannot_be_used_says_why(mistake, folder, written, said):
    (folder / "environment.yml").touch()
    (folder / "Dockerfile").touch()
    message = mistake(RUN + written)
    assert said in message
    assert "hunter2" not in message
