"""Runs relations on Spark. Nothing here imports pyspark before a job needs it."""
