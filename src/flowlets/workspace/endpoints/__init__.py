"""Published pipelines as callers see them."""

from flowlets.workspace.endpoints.address import DEFAULT_HOST, DEFAULT_PORT, FORMATS, curl_line

__all__ = ["DEFAULT_HOST", "DEFAULT_PORT", "FORMATS", "curl_line"]
