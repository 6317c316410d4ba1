async def test_a_push_shows_its_errors_and_then_its_changes(drive, lab):
    lab.write("in/good.sql", "SELECT 1 AS n")
    lab.write("in/bad.sql", "SELECT nope")
    async with drive(lab.root) as app:
        await app.command("push dbt")
        await app.type(str(lab.root / "in"))
        await app.press("enter")
        assert "unknown column 'nope'" in " ".join(app.text.replace("│", " ").split())
        await app.press("l")
        assert "pipelines/good.toml" in app.text and not (lab.root / "pipelines").exists()
        await app.press("y")
        assert "good" in app.pane("library")
