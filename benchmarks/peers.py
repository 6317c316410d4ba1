"""The peers, each in an environment of its own, and projects for them."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from pathlib import Path

from benchmarks.harness import HOME, Measure, duckdb, folder, rows, timed

REQUIREMENTS = {
    "dbt": "dbt-core==1.11.* dbt-duckdb==1.12.*",
    "sqlmesh": "sqlmesh==0.236.*",
    "harlequin": "harlequin==2.17.*",
    "dlt": "dlt[postgres,parquet,duckdb]==1.31.* sqlalchemy==2.0.* connectorx adbc-driver-postgresql",
    "visidata": "visidata==3.*",
    "datasette": "datasette==0.65.*",
    "tpchgen-cli": "tpchgen-cli==4.*",
}
SQLMESH_CONFIG = (
    "gateways: {duckdb: {connection: {type: duckdb, database: warehouse.duckdb}}}\n"
    "model_defaults: {dialect: duckdb, start: 2024-01-01}\n"
    "disable_anonymized_analytics: true\n"
)


def installed(peer: str) -> Path:
    """The peer's command."""
    environment = HOME / "peers" / peer
    record = environment / "installed"
    if not record.exists() or record.read_text().strip() != REQUIREMENTS[peer]:
        print(f"installing {peer}", file=sys.stderr)
        timed(sys.executable, "-m", "venv", "--clear", environment)
        timed(environment / "bin" / "pip", "install", *REQUIREMENTS[peer].split())
        record.write_text(REQUIREMENTS[peer])
    return environment / "bin" / peer


def dbt_project(name: str, models: Mapping[str, str]) -> Path:
    settings = {
        "dbt_project.yml": "name: bench\nprofile: bench\nflags: {send_anonymous_usage_stats: false}\n",
        "profiles.yml": "bench: {target: dev, outputs: {dev: {type: duckdb, path: dbt.duckdb, threads: 2}}}\n",
    }
    return folder(name, settings | {f"models/{model}.sql": sql for model, sql in models.items()})


def dbt(project: Path, command: str, **variables: str) -> Measure:
    return timed(installed("dbt"), "--quiet", command, cwd=project, **variables)


def dbt_rows(project: Path, sql: str) -> list[list[str]]:
    return rows(duckdb(f"ATTACH 'dbt.duckdb' AS dbt (READ_ONLY); USE dbt; {sql}", cwd=project))


def sqlmesh_project(name: str, sql: str) -> Path:
    """One model, `bench.model`, evaluated once so that SQLMesh has its state and its caches."""
    project = folder(
        name, {"config.yaml": SQLMESH_CONFIG, "models/model.sql": f"MODEL (name bench.model, kind FULL);\n{sql}"}
    )
    sqlmesh_evaluate(project)
    return project


def sqlmesh_evaluate(project: Path) -> Measure:
    return timed(installed("sqlmesh"), "evaluate", "bench.model", cwd=project)


def sqlmesh_rows(project: Path) -> list[list[str]]:
    """The command prints only ten of them."""
    evaluate = "sqlmesh.Context().evaluate('bench.model', '2024-01-01', '2024-01-02', '2024-01-02')"
    script = f"import sqlmesh; print({evaluate}.to_csv(index=False), end='')"
    return rows(timed(installed("sqlmesh").with_name("python"), "-c", script, cwd=project), header=True)
