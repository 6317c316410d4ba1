"""Making a test of real rows: the few that show what each op does."""
