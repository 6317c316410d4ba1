"""Keeps targets equal to their pipelines."""
