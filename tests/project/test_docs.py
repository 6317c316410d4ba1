"""The manual's examples run, its links lead somewhere, and its generated pages are up to date."""

import configparser
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from impact.test_impact import commit, git

from flowlets.cli.main import flowlets

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(
    r"(?:^`(?P<file>[\w./=-]+)`:\n\n)?^```(?P<language>\w*)\n(?P<text>.*?)^```", re.MULTILINE | re.DOTALL
)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.mark.parametrize(
    "name",
    [
        "tutorial",
        "projects",
        "sources",
        "types",
        "building",
        "nightly",
        "testing",
        "exploring",
        "flowlets",
        "pipelines",
        "fragments",
        "sql",
        "spark",
        "impact",
        "libraries",
        "http",
        "output",
        "python",
        "dbt",
        "materialized",
        "stored",
        "push",
    ],
)
def test_a_page_can_be_followed_from_an_empty_folder(lab, name):
    (lab.root / "flowlets.toml").unlink()
    follow(lab, name)


def test_the_page_on_upgrades_can_be_followed_in_the_sample(lab):
    shutil.copytree(ROOT / "sample_projects/shop", lab.root, dirs_exist_ok=True)
    follow(lab, "upgrades")


def shell(lab, script, **variables):
    """Runs a snippet as cron or a CI runner would: with no terminal, and hardly any environment."""
    env = {"HOME": str(lab.root.parent), "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", **variables}
    return subprocess.run(["/bin/sh", "-c", script], cwd=lab.root, env=env, capture_output=True, text=True, timeout=120)


def snippets(name, language):
    blocks = BLOCK.finditer((ROOT / f"docs/{name}.md").read_text())
    return [block["text"] for block in blocks if block["language"] == language]


@pytest.fixture
def nightly(lab):
    """A small project with a check, a secret and a prod environment."""
    lab.write("flowlets.toml", "format = 1\n[env.prod]")
    lab.table("t", "v\n1\n", '[columns]\nv = "BIGINT"')
    lab.ops('{ op = "assert", that = "v > 0 AND len(${secret.KEY}) = 3" }')
    return lab


def test_the_cron_line_is_silent_until_a_build_fails(nightly):
    (table,) = snippets("nightly", "text")
    line = re.search(r"^(?:\S+ +){5}(.*flowlets.*)", table, re.MULTILINE)[1].replace("/srv/shop", str(nightly.root))
    assert "%" not in line and "FLOWLETS_ENV=prod" in table  # to cron, % is a line break
    nightly.write("../shop.env", "KEY='a b'")
    quiet = shell(nightly, line, FLOWLETS_ENV="prod")
    assert quiet.stdout + quiet.stderr == "" and nightly.rows("--env", "prod", "runs")[1][5] == "built"
    nightly.write("data/t.csv", "v\n-1\n")
    assert "assert failed" in shell(nightly, line, FLOWLETS_ENV="prod").stdout


def test_the_systemd_service_s_command_builds(nightly):
    service = configparser.ConfigParser()
    service.read_string("\n".join(snippets("nightly", "ini")))
    command = service["Service"]["ExecStart"].rpartition("/")[2]
    assert shell(nightly, command, KEY="abc").returncode == 0 and (nightly.root / "store-prod").is_dir()


def test_the_ci_recipes_run_in_a_fresh_clone(nightly, tmp_path):
    commit(nightly.root)
    nightly.ops('{ op = "filter", where = "nothing > 0" }')
    git(nightly.root, "commit", "-qam", "break it")
    git(tmp_path, "clone", "-q", nightly.root, "clone")
    clone = type(nightly)(tmp_path / "clone")

    def run(page):
        (job,) = yaml.safe_load(snippets(page, "yaml")[0])["jobs"].values()
        commands = [step["run"] for step in job["steps"] if step.get("run", "").startswith("flowlets")]
        git(clone.root, "checkout", "-q", ".")
        return [shell(clone, command, BASE="HEAD~").returncode for command in commands]

    assert run("impact") == [1] and "| p | breaks |" in clone.read("impact.md")
    assert run("nightly") == [1, 0]


def follow(lab, name):
    for block in BLOCK.finditer((ROOT / f"docs/{name}.md").read_text()):
        if block["file"]:
            lab.write(block["file"], block["text"])
        elif block["language"] == "python":
            exec(block["text"], {})
        elif block["language"] == "console":
            for command, shown in re.findall(r"^\$ flowlets (.*)\n((?:[^$].*\n)*)", block["text"], re.MULTILINE):
                is_table = ("│" in shown or "─" in shown) and "--diff" not in command
                printed = lab.cli(*shlex.split(command), *["--format", "table"] * is_table).stdout
                pattern = re.escape(shown).replace("…", ".*")
                assert not shown or re.fullmatch(pattern, printed, re.DOTALL), f"{command}\n{printed}"
            for command in re.findall(r"^\$ git (.*)", block["text"], re.MULTILINE):
                git(lab.root, *shlex.split(command))


@each_page
def test_its_toml_parses_and_its_commands_and_options_exist(page):
    for block in BLOCK.finditer(page.read_text()):
        if block["language"] == "toml":
            tomllib.loads(block["text"])
        for name, rest in re.findall(r"^(?:\$ )?flowlets ([a-z]+)([^#|\n]*)", block["text"], re.MULTILINE):
            command = flowlets.get_command(None, name)
            assert command, name
            commands = [command, *getattr(command, "commands", {}).values()]
            options = {option for each in commands for param in each.params for option in param.opts}
            assert set(re.findall(r"(?<= )--?[a-z][a-z-]*", rest)) <= options, f"{name}{rest}"


@each_page
def test_its_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], anchor


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_generated_pages_are_up_to_date():
    pages = runpy.run_path(ROOT / "docs/generate.py")["pages"]()
    assert [name for name, text in pages.items() if (ROOT / "docs" / name).read_text() != text] == [], "run make docs"
