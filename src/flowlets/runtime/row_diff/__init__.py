"""The one comparison of two sets of rows: for stored tests, `upgrade` and `verify`."""
