"""From record batches to an output folder."""
