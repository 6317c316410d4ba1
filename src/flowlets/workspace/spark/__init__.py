"""Pipelines on Spark: how their sources are read, where they may write, and what `check` refuses."""
