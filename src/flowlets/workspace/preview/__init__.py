"""Rows, counts and their explanations at any point of a draft."""
