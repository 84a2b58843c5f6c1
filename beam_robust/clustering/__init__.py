"""k-means with outliers for each window."""
