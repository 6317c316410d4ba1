"""Runs relations on Spark."""
