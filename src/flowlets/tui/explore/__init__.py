"""Questions about the rows on the screen: a search, counts, a chart, a nested value, and scratch SQL."""
