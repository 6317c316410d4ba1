"""Definitions on disk."""
