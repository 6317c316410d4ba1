"""Translates ClickHouse SQL to DuckDB's. What is not listed is refused by name."""
