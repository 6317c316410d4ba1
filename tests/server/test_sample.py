import shutil

from flowlets.project.bundled import folder


def test_the_events_sample_answers_as_its_raw_rows_do(serve, lab, publish):
    shutil.copytree(folder("sample_projects") / "events", lab.root, dirs_exist_ok=True)
    api = serve()
    publish("raw", 'SELECT route, count(*) AS n, count(DISTINCT "user") FROM events GROUP BY 1 ORDER BY 2 DESC')
    before = api.settled("routes")
    shutil.copytree(lab.root / "data/later", lab.root / "data", dirs_exist_ok=True)
    assert api.rows("routes") != before
    assert [[route, requests, users] for route, requests, _, users, *_ in api.rows("routes")] == api.rows("raw")
    api.post("/v1/events/deploys", '{"ts": "2026-10-06 14:02:00", "release": "v42"}')
    assert [row[0] for row in api.rows("timeline") if row[-1] == "v42"] == ["2026-10-06 14:00:00"]
    assert lab.rows("status")[1][:3] == ["hourly_rollup", "hourly", "merge"]
    lab.cli("check", "--strict")
