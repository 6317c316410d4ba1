"""Answers calls to published pipelines."""
