"""flowlets.toml."""

from __future__ import annotations

from pydantic import StrictInt

from flowlets.model.base import Model


class SparkSettings(Model):
    master: str | None = None
    remote: str | None = None
    conf: dict[str, str | int | bool] = {}


class Settings(Model):
    format: StrictInt
    name: str = ""
    timezone: str = "UTC"
    store: str = "store"
    memory_limit: str | None = None
    spark: SparkSettings = SparkSettings.model_construct()
