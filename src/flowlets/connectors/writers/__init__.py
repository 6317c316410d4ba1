"""Writes rows in each format."""
