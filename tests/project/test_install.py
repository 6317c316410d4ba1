import os
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_a_wheel_works_away_from_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    program = """
import flowlets, pathlib
from flowlets.tui.kit.themes import load_theme
from flowlets.project.demo import demo_project
assert "site" in pathlib.Path(flowlets.__file__).parts
load_theme("light")
project = flowlets.open_project(demo_project("shop", pathlib.Path("shop")).root)
print(len(project.run("clean_orders")))
"""
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.stderr == ""
    assert int(done.stdout) > 1000
