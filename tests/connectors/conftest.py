"""A test that uses one of these servers has the mark `connectors`, and runs in `make test-connectors`."""

import os

import pytest
from connectors import servers


@pytest.fixture(autouse=True)
def no_real_cloud(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("AWS_", "PG"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture(scope="session")
def postgres_server():
    with servers.postgres() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb_port():
    with servers.mariadb() as port:
        yield port


@pytest.fixture(scope="session")
def minio_endpoint():
    with servers.minio() as endpoint:
        yield endpoint
