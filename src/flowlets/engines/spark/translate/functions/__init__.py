"""Declares the functions that carry over: each module adds its rules to the tables of `rules`."""

from flowlets.engines.spark.translate.functions import aggregates, documents, lists, numbers, regexes, texts, times

__all__ = ["aggregates", "documents", "lists", "numbers", "regexes", "texts", "times"]
