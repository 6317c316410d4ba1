"""The engines, and the rows that they read, store and write."""
