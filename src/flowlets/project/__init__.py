"""Reads and writes the definitions on disk and their versions, and knows who reads whom."""
