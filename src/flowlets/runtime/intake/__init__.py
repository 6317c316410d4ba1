"""Files on their way in: found, parsed, typed exactly and cached."""
