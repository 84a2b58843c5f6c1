"""k-means with outliers."""
