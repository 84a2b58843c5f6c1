"""Going on from a running job of release 0.2.0 or earlier, which had cells for each key."""
