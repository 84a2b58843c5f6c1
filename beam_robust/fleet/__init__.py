"""One online model for each key, learned in event-time order."""
