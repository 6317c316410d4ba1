import re

from flowlets.project import tokens


async def test_a_token_is_created_and_revoked(drive, lab):
    lab.pipeline("p", "publish = 'sales'\nsteps = [{ name = 's', sql = 'SELECT 1 AS n' }]")
    async with drive(lab.root, open="pipeline/p") as app:
        await app.command("create token")
        await app.keys("web<tab><tab>30d<enter>")
        token = tokens.holder(tokens.tokens(lab.project), re.search(r"flt_[\w-]+", app.text)[0])
        assert (token.name, token.scopes, bool(token.expires_at)) == ("web", ["read:sales"], True)
        await app.press("escape")
        await app.command("revoke")
        assert "read:sales" in app.text and "until" in app.text
        await app.keys("web<enter>y")
        assert "Revoked web" in app.text
    assert tokens.tokens(lab.project) == []


async def test_a_pipeline_is_published_for_other_pipelines_only(drive, lab):
    lab.pipeline("p", "steps = [{ name = 's', sql = 'SELECT 1 AS n' }]")
    async with drive(lab.root, open="pipeline/p") as app:
        await app.keys("P<tab>y<enter>")
        assert "no endpoint" in app.text and lab.project.catalog.pipeline("p").value.private
        await app.keys("C")
        assert "it is private" in app.text and "private as p" in app.text
        assert re.search(r" p +private", app.text)


async def test_a_draft_is_not_called_private(drive, lab):
    lab.pipeline("p", "private = true\nsteps = [{ name = 's', sql = 'SELECT 1 AS n' }]")
    async with drive(lab.root, open="pipeline/p") as app:
        assert re.search(r" p +draft", app.text) and "private" not in app.text
