import pytest
from tui.driver import driving

from flowlets.project.demo import demo_project


@pytest.fixture(autouse=True)
def _plain_terminal(monkeypatch):
    for name in ("NO_COLOR", "VISUAL", "EDITOR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def drive():
    return driving


@pytest.fixture
def shop(tmp_path):
    """The root of a copy of the sample."""
    return demo_project("shop", tmp_path / "shop").root
