"""ClickHouse types and SQL in DuckDB's words. What is not listed here is refused by name."""
