"""Translates relations to Spark SQL. What is not listed is refused by name."""
