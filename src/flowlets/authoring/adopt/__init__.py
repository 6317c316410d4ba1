"""Makes hand-written steps the users of a flowlet."""
