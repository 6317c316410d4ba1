"""Runs relations on the embedded DuckDB."""
