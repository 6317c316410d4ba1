"""Creates and revokes the tokens of the HTTP API."""
