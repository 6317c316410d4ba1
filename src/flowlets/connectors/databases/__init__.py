"""Databases: one driver for each kind, and the pulls and writes that all of them share."""
