"""The two jobs, and how one is run."""
