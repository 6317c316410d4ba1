"""Remakes screenshot.svg: the real app, on a copy of the sample. Run it with `python docs/screenshot.py`."""

import asyncio
import os
import tempfile
from pathlib import Path

from flowlets.authoring.drafts.draft import Ref
from flowlets.project.demo import demo_project
from flowlets.tui.app import FlowletsApp
from flowlets.tui.kit.themes import load_theme, svg


async def picture(folder: Path) -> str:
    app = FlowletsApp(demo_project("shop", folder / "shop"), Ref("pipeline", "unpaid_orders"))
    async with app.run_test(size=(144, 40)) as pilot:
        for key in ("3", "[", "[", "[", "["):
            await pilot.press(key)
            while app.ui.tasks.running:
                await pilot.pause(0.05)
        await pilot.pause()
        return svg(app.frame.rows, load_theme("dark", bundled=True))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CONFIG_HOME"] = folder
        os.environ.pop("NO_COLOR", None)
        Path(__file__).with_suffix(".svg").write_text(asyncio.run(picture(Path(folder))), encoding="utf-8")
