"""Adds sources and pipelines from files of several kinds: all of them, or none."""
