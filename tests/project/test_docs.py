"""The manual's examples run, its links lead somewhere, and its generated pages are up to date."""

import re
import runpy
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest
from impact.test_impact import git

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
        "impact",
        "libraries",
        "http",
        "output",
        "python",
        "dbt",
        "materialized",
        "push",
    ],
)
def test_a_page_can_be_followed_from_an_empty_folder(lab, name):
    (lab.root / "flowlets.toml").unlink()
    follow(lab, name)


def test_the_page_on_upgrades_can_be_followed_in_the_sample(lab):
    shutil.copytree(ROOT / "sample_projects/shop", lab.root, dirs_exist_ok=True)
    follow(lab, "upgrades")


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
