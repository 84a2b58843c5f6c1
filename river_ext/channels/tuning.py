"""Every tuned constant of the detector, with its reason. A width is a residual's usual size."""

# A channel's first rows
FIRST_ROWS = 16  # They give it a median and a spread, by which the next ones are screened.
WARM_UP = 64  # Residuals before it is judged, at first and after it has adopted a change.
PLAUSIBLE = 0.25  # Of the mean. Until then no nearer value is absurd, however little it has spread.

# The fit
RIDGE = 1e-6  # Of each variance. It keeps the covariance invertible,
YOUNG_RIDGE = 0.1  # and this much more, by (channels / rows)², keeps a young fit from noise.
REFIT_ROWS = 12  # Or as many as there are channels, which makes the work for a row quadratic.
CATCH_UP = 4.0  # A late channel's error falls as this power of its rows,
CAUTION = 8.0  # counted from so many refits, or its first steps would overshoot.
TWINS = 1e-8  # Two channels whose squared correlation is this near to 1 are one sensor.
ROUNDING = 1e-9  # Of a value. A channel that moves by less is constant.
NOISE_SPEED = 4.0  # Widths forget this much faster than the fit, which has more to estimate.
LULL = 0.1  # Of a squared width. After a change, smaller squares do not hasten to narrow it.

# The limits
LIMIT_ROWS = 8  # They are worked out this often, which halves the time to judge a row.
LEAST_THRESHOLD = 5.5  # In widths. Gaussian noise passes it once in 26 million cells.
RISE = 1.003  # The most that a threshold grows in a row, so that new noise is told of first.
EVIDENCE_RATE = 0.1  # Of the residuals' recent mean and mean square: they remember ten rows.
SHIFT = 1.3  # In widths, the least limit of that mean: 5.7 of its standard deviations.
POWER = 2.0  # In widths, the least limit of the root mean square.
LINGER = 1.5  # In limits, the most evidence that is kept: it clears within ten sound rows.
WANDER = 30.0  # With so few independent rows behind it, a width is doubled.
JUMP_ROWS = 5  # Rows after which the latest sound residual says too little of the next.
ABSURD = 30.0  # In spreads. A value so far from its mean is left out unseen.
UNUSUAL = 2.0  # So is one this far, if it is the sentinel of another channel.
MOST_LEFT_OUT = 8  # If the row is unsound without this many cells, none of it is learned.
HIGHEST_SCORE = 12.0  # So that one absurd cell does not outweigh a lasting fault.
GROWTH = 0.25  # A score grows as this power of the rows that its channel has been at fault.
KNOWN_SCORE = 1.1  # That of a sentinel which the channel has sent before.

# Change
PATIENCE = 300.0  # Refusals after which a change is adopted, or a stuck channel set aside,
PATIENCE_SHARE = 0.25  # or this share of the rows that speak for the old state, if that is fewer.
FORGIVEN = 0.25  # Of a refusal, by each sound row. So trouble in a fifth of the rows is adopted.
HELD_ROWS = 4  # Rounded values often repeat once or twice. After this many, one is held.
FROZEN_ROWS = 16  # A channel that usually moves is frozen after this many, though its value fits,
LONGER = 3.0  # if that is also this many times its longest repeat.
SLIVER = 1e-6  # In spreads. A channel that moves by less has learned junk, and starts again.
