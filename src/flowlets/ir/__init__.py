"""Relations, and the SQL trees that they are made of."""
