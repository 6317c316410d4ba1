"""Databases and buckets: adds, tries and browses connections, and pulls their sources."""
