import io
import pickle

import numpy as np
import pytest

from tests.importers.reading import imported, refusal

TIMES = [12.5, 3.0, 4.25]


def saved(save, value):
    file = io.BytesIO()
    save(file, value)
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        "12.5\n3\n4.25\n",
        "\n12,5\n\n3\n4,25",
        "12.5s\n3000 ms\n4.25s\n",
        "# one run\n12.5,\n3,\n4.25,\n",
        "Seconds\n12,5\n3\n4,25\n",
        "12.5,3,4.25",
        "```csv\n1.25E+01\n\uff13\n4.25\n```\n",
        "sep=,\n12.5\n3\n4.25\n",
        "{'times': [np.float64(12.5), 3.0, 4.25]}",
        "12.5 3 4.25\n",
        "12,5;3;4,25",
        "[12.5, 3, 4.25]",
        '[\n  "12.5",\n  "3",\n  "4.25"\n]\n',
        "(12.5, 3.0, 4.25)",
        "[np.float64(12.5), np.float64(3.0), np.float32(4.25)]",
        "Epoch times: [12.5, 3.0, 4.25]",
        "times_ms = [12500, 3000, 4250]",
        str(np.array(TIMES)),
        str(np.array(TIMES).reshape(3, 1)),
        repr(np.array(TIMES, dtype="float32")),
        saved(np.savetxt, TIMES),
        saved(np.save, TIMES),
        saved(np.save, np.array([TIMES], dtype=">f4")),
    ],
)
def test_a_list_in_any_spelling_gives_the_same_times(content):
    result = imported(content)
    assert result.seconds == TIMES
    assert result.each("fit") == [None] * 3


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("[]", "no epochs found"),
        ("12.5\noops\n", "saved:2: 'oops' is not"),
        ("[12.5, null]", "'null' is not"),
        ("[NaN, 12.5]", "'NaN' is not"),
        ("#DIV/0!\n12.5\n", "'#DIV/0!' is not a time"),
        ("12.5\n#N/A\n3\n", "saved:2: '#N/A' is not"),
        ('12.5\n""\n3\n', "saved:2: an epoch has no time"),
        ("My GPU\n12.5\n", "saved:1: no epochs found: 'My GPU' is not a time"),
        ('{"times": [12.5,]}', "not valid JSON"),
        ('{"loss": [0.5]}', "no key names a list of times"),
        ("[12.5, 0.0]", "cannot take 0 seconds"),
        ("[1738706722.6, 1738706732.6]", "timestamps"),
        ("loss = [0.5, 0.4]", "labelled 'loss ='"),
        ("loss\n0.5\n0.4\n", "no epochs found"),
        ("[[1.5, 2.5], [3.5, 4.5]]", "several lists"),
        ("[1.5, 2.5]\n[3.5, 4.5]", "several lists"),
        ("0,12.5\n1,13.5\n", "several columns"),
        ("1 12\n2 13\n", "several columns"),
        ("1,43\n2,38\n3,38\n", "could be a decimal, or an epoch's number"),
        ("12,5", "one time or two"),
        ("1,250\n1,125\n", "decimals or thousands"),
        (str(np.ones(2000)), "left out the middle"),
        (saved(np.save, np.ones((2, 2))), "shape (2, 2)"),
        (saved(np.save, TIMES)[:-4], "not a NumPy array"),
    ],
)
def test_a_list_that_could_be_misread_is_refused_with_the_cause(content, cause):
    assert cause in refusal(content)


def test_a_running_total_is_pointed_out():
    assert imported("[10, 19, 28]").warned("only grow")


def test_a_pickle_is_never_loaded(tmp_path):
    class Marks:
        def __reduce__(self):
            return (tmp_path / "loaded").touch, ()

    assert "pickle" in refusal(pickle.dumps(Marks()))
    assert "not a NumPy array of numbers" in refusal(saved(np.save, np.array([Marks()])))
    assert not (tmp_path / "loaded").exists()
