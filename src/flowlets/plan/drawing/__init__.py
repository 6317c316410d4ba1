"""Draws a graph in lanes."""
