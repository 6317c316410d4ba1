"""The plan as Spark SQL. Whatever has no rule here is refused by name, since a near translation gives other rows."""
