"""Stores rows as Parquet parts under a manifest."""
