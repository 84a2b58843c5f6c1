"""The top-k filter, as slowly and plainly as it can be written."""


def top_k_thresholds(sizes, k, window=None):
    """Twice the (k+1)-th largest size in each round's view, which includes that round."""
    for t in range(len(sizes)):
        start = 0 if window is None else max(t // (window // 2) - 1, 0) * (window // 2)
        yield 2 * sorted([*sizes[start : t + 1], *[0.0] * (k + 1)], reverse=True)[k]


def top_k_decisions(sizes, k, window=None):
    thresholds = top_k_thresholds(sizes, k, window)
    return [bool(size <= limit) for size, limit in zip(sizes, thresholds, strict=True)]
