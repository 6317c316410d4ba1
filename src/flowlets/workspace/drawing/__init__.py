"""A DAG of steps as rows of text. Pure: no engine and no screen."""
