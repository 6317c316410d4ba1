"""Making a flowlet of a step, or a fragment of several, with the pipeline's rows unchanged."""
