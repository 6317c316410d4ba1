"""The ways in which values are written as text, and the SQL that reads them. Readers and `cast` share them."""
