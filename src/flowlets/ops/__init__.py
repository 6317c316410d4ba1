"""The ops: each with its fields, traits, example and SQL."""
