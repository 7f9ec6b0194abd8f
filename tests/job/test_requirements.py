import pytest

from tests.job.samples import RUN


def test_a_file_is_resolved_to_lines_following_r(load, folder):
    (folder / "deps").mkdir()
    (folder / "deps/all.txt").write_text("# ours\r\n-r base.txt\r\n\r\nh5py  # new", "utf-16")
    (folder / "deps/base.txt").write_text("numpy==2.0 \\\n  --hash=sha256:ab\n")
    expected = ("numpy==2.0 --hash=sha256:ab", "h5py")
    assert load(RUN + "requirements: deps/all.txt").targets[0].requirements == expected
    assert load(RUN + "requirements: [-r deps/all.txt]").targets[0].requirements == expected


@pytest.mark.parametrize(
    "line",
    [
        "jax[cpu]>=0.4; python_version > '3.8'",
        "tool @ git+https://example.org/tool.git#egg=tool",
        "--extra-index-url https://example.org/simple",
        "--no-binary :all:",
    ],
)
def test_what_installs_anywhere_is_kept(load, line):
    assert load(f'{RUN}requirements: ["{line}"]').targets[0].requirements == (line,)


@pytest.mark.parametrize(
    "line",
    ["-e .", "./lib", "lib/tool", "a.whl", "a @ file:///a", "a @ ../a", "-f wheels", "-c pins.txt"],
)
def test_a_local_path_is_refused_at_its_own_line(mistake, folder, line):
    (folder / "deps.txt").write_text(f"numpy\n{line}\n")
    assert "deps.txt:2: a local" in mistake(RUN + "requirements: deps.txt\nimage: mine")
    assert "job.yaml:2: requirements: a local" in mistake(f"{RUN}requirements: ['{line}']")


def test_a_file_with_a_local_path_is_taken_for_the_environment(load, folder):
    (folder / "deps.txt").write_text("numpy\n-r more.txt\n")
    (folder / "more.txt").write_text("-e .[train]\n")
    target = load(RUN + "requirements: deps.txt").targets[0]
    assert (target.environment, target.requirements) == ("deps.txt", ())


@pytest.mark.parametrize(
    ("value", "said"),
    [
        ("lop.txt", "did you mean 'loop.txt'"),
        ("loop.txt", "includes itself"),
        ("numpy", "packages go in a list"),
        ("[loop.txt]", "put -r before it"),
        (".", "not a regular file"),
    ],
)
def test_requirements_that_cannot_be_read_say_why(mistake, folder, value, said):
    (folder / "loop.txt").write_text("-r ./loop.txt")
    assert said in mistake(f"{RUN}requirements: {value}")
