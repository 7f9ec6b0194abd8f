import pytest

from runner.job.values import split_command
from tests.job.samples import launch


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("a 'b c' \"d|e\" f\\ g ''", ["a", "b c", "d|e", "f g", ""]),
        ('sh -c "cd $HOME && ls > x"', ["sh", "-c", "cd $HOME && ls > x"]),
        ("a x=1 b#c '#d' \\;", ["a", "x=1", "b#c", "#d", ";"]),
        ("a \\\n  --b 1 \\\nc\n", ["a", "--b", "1", "c"]),
        ("a\n--b 1 # it's new\n# --c 2\n--d", ["a", "--b", "1", "--d"]),
    ],
)
def test_a_line_is_split_as_a_shell_would(line, words):
    assert split_command(line) == words


@pytest.mark.parametrize(
    ("line", "said"),
    [
        *[(f"a {sign} b", "sh, -c") for sign in ("&&", "||", "|", ";", "<", "&", "$(c)", "`c`")],
        ("a 2>&1", "kept as a log"),
        ("a>b", "kept as a log"),
        ("TOKEN=hunter2 a", "env: {TOKEN: ...}"),
        ("a --epochs $epochs", "${epochs}"),
        ("pip install x\npython train.py", "only one program"),
        ("a \\ --b", "remove the backslashes"),
        ("a # note --b 1", "cut off"),
        ("a \u2013epochs", "typographic"),
        ("a 'b", "never closed"),
    ],
)
def test_what_needs_a_shell_is_refused_with_what_to_write(mistake, line, said):
    message = mistake("command: |\n  " + line.replace("\n", "\n  "))
    assert said in message
    assert "hunter2" not in message


def test_a_list_is_taken_as_it_is(load):
    assert launch(load("command: [echo, a b, '&&', '']")).command == ("echo", "a b", "&&", "")
