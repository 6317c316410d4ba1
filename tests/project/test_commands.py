import os
import subprocess
import sys

import pytest

from flowlets.cli.main import flowlets

COMMANDS = flowlets.list_commands(None)


def test_the_project_is_found_from_a_folder_inside_it(lab):
    lab.table("t", "n\n1\n")
    assert lab.csv("-C", lab.root / "data", "run", "t") == "n\n1"


def test_a_higher_format_is_refused_untouched(lab):
    lab.write("flowlets.toml", "format = 2\nnew_key = true\n")
    assert "upgrade flowlets" in lab.fails("list")
    assert os.listdir(lab.root) == ["flowlets.toml"]


@pytest.mark.parametrize(
    ("text", "words"),
    [('timezone = "Europe/Olso"', "Europe/Oslo"), ('memory_limit = "lots"', "flowlets.toml"), ("nmae = 1", "'name'")],
)
def test_a_bad_setting_is_named(lab, text, words):
    lab.write("flowlets.toml", f"format = 1\n{text}\n")
    assert words in lab.fails("check")


def test_init_makes_a_project_with_the_starters(lab):
    lab.cli("init", "new")
    assert "dedupe-by-key" in lab.csv("-C", lab.root / "new", "list")
    assert "already" in lab.fails("init", "new")


@pytest.mark.parametrize("args", [["rnu"], ["run"], ["run", "p", "--param", "x"], ["list", "--format", "yaml"]])
def test_a_malformed_command_line_exits_with_2(lab, args):
    assert "Usage" in lab.cli(*args, status=2).stderr


@pytest.mark.parametrize(
    "command", ["run", "show", "sql", "history", "uses", "streams", "archive", "publish", "revert"]
)
@pytest.mark.parametrize("name", ["../flowlets", "/etc/passwd", "pipelines/../flowlets", "\x1b[2J", "", "@", "x" * 300])
def test_a_name_reaches_no_file_and_no_terminal(lab, command, name):
    assert "\x1b" not in lab.fails(command, name)


def test_a_definitions_text_reaches_no_terminal(lab):
    lab.table("t", "n\n1\n", r'description = "\u001b]0;x\u0007"')
    lab.ops(r'{ op = "filter", where = "\"\u001b[2J\" > 0" }')
    shown = lab.cli("list", "--format", "table").output + lab.cli("show", "p").output + lab.fails("check")
    assert "\x1b" not in shown
    assert "␛" in shown


def test_help_lists_every_command(lab):
    listed = [line.split()[0] for line in lab.cli("--help").stdout.splitlines() if line.startswith("  ")]
    assert set(COMMANDS) <= set(listed)


@pytest.mark.parametrize("args", [["--help"], ["list"], ["history", "cap"], ["uses", "cap"]])
def test_commands_that_read_no_data_load_no_heavy_library(lab, args):
    lab.table("t", "n\n1\n")
    lab.save('name = "Cap"\nops = [{ op = "limit", rows = 1 }]')
    lab.cli("insert", "cap", "p", "--step", "s", "--from", "t")
    lab.cli(*args)
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "flowlets", *args], capture_output=True, check=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}
    assert not imported & {"duckdb", "sqlglot", "pydantic", "textual"}


@pytest.mark.parametrize(("words", "offered"), [("flowlets bu", "build"), ("flowlets run or", "orders")])
def test_bash_completes_commands_and_names(lab, words, offered):
    lab.table("orders", "n\n1\n")
    script = f"""eval "$(flowlets completion bash)"; COMP_WORDS=({words}); COMP_CWORD={words.count(" ")}
        _flowlets_completion flowlets; echo "${{COMPREPLY[@]}}" """
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    done = subprocess.run(["bash", "-c", script], env={**os.environ, "PATH": path}, capture_output=True, text=True)
    assert done.stdout.split() == [offered]
