"""Shows the rows at any point of a draft. It writes nothing."""
