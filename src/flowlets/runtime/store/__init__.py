"""Stored rows: immutable Parquet parts, listed in a manifest that is swapped atomically. See docs/stored.md."""
