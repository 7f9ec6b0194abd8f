import pytest

from tests.job.samples import RUN, launch


@pytest.mark.parametrize("name", ["..", "a/../..", "/data", ".", "~/a", "''"])
def test_a_data_name_must_stay_inside_the_folder(mistake, name):
    assert "inside the job's folder" in mistake(f"{RUN}data: {{{name}: train.py}}")


def test_data_names_may_not_overlap(mistake):
    assert "overlaps 'a'" in mistake(RUN + "data: {a: ., ./a/b: train.py}")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("command: python3 -u -W ignore trian.py", "did you mean 'train.py'"),
        ("command: python ${s}.py\nsweep: {s: [train, other]}", "other.py does not exist"),
        ("command: python nope.py\nimage: mine", "does not exist"),
        ("command: python /nowhere/train.py", "does not exist"),
        (f"command: [python, '{__file__}']\nengine: docker", "a container cannot see"),
        ("command: python ../train.py", "outside the job's folder"),
        ("command: python book.ipynb", "write `command: book.ipynb`"),
        ("command: train.py", "put python before it"),
        ("command: [python train.py]", "[python, train.py]"),
    ],
)
def test_a_script_that_a_run_could_not_start_is_a_mistake(mistake, text, said):
    assert said in mistake(text)


@pytest.mark.parametrize(
    "text",
    [
        "command: python /opt/app/train.py\nimage: mine",
        "command: python -m tool other.py",
        "command: python -uc other.py",
        "command: python train.py other.py",
        "command: python code/train.py\ndata: {code: .}",
    ],
)
def test_a_script_that_may_be_elsewhere_is_let_through(load, text):
    assert launch(load(text)).command[0] == "python"


def test_the_key_folder_lets_a_job_file_be_kept_elsewhere(load, folder):
    project = folder / "project"
    (project / "images").mkdir(parents=True)
    (project / "main.py").touch()
    job = load("{folder: project, command: python main.py, data: {pictures: images}}")
    assert (job.folder, job.data) == (project, {"pictures": project / "images"})


def test_a_wrong_folder_is_the_only_mistake(mistake):
    assert "folder: " in mistake("{folder: gone, command: python main.py}")
    assert "train.py is not a folder" in mistake("{folder: train.py, command: python main.py}")
