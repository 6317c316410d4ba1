"""Runs, ingests, updates and checks a project."""
