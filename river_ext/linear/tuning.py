"""The linear models' own tuned constants, with their reasons. See also `filters.judging`."""

# Sample weights
HEAVIEST = 10.0  # In usual sample weights. A heavier one must recur before it counts in full.

# What is usual for a column
FAR = 8.0  # In standard deviations. A new value beyond this radius is suspect.
ABSURD = 6.0  # Times that far. Nothing bears out such a value.
MEMORY = 256.0  # Rows. Follows a clock, and keeps a variance or the noise steady to a few percent.
SAMPLING = 4  # Past that, one usual row in so many keeps the statistics up, for a third less time.
SHRUNK = 30.0  # Rows that span 1/30 of the deviation show that it was set by junk or another unit.
FIRST_EFFECT = 4.0  # In deviations of the target: what a feature's first move may do to it.
HELD_ROWS = 4  # Rounded values often repeat once or twice. After this many, one is held.

# A tail of the noise, whose rows count in full
LONG_TAIL = 6.0  # In widths. The threshold of Gaussian noise stays under it.
APART = 4.0  # In widths. About half of a lognormal's misfits lie beyond,
MOSTLY_APART = 0.75  # and if more than this share do, they are errors.

# Inflated variances
FEW_ROWS = 5.0  # A weight that rests on fewer gets one when its rows are refused,
INFLATION_GROWTH = 9.0  # and each refusal triples the room that the next such row gets.
THIN_KNOT = 10.0  # Rows. Where a curve has had fewer, each row of a run speaks against it.
LEAST_MISFITS = 0.015  # Their share under Gaussian noise, with a little to spare.
GATHERING = 0.15  # The further share at a knot that is wrong: one row in an edge's six.
VISIT = 6  # Rows. A sound visit to a season's knot counts for as many, however few it has.
ODDS = 1.5  # For each knot of a profile, so that chance seldom doubles the variance at any.

# Learning
FREEDOM = 5.0  # The degrees of freedom that it takes to tell an outlier from the others.
RIDGE = 0.1  # In rows, on standardised features: it only keeps twin features apart.
RIDGE_PER_WEIGHT = 1 / 60  # More of it, once there are too many weights for the warm-up to fit.
LOGIT_VARIANCE = 3.0  # The prior of the log-odds: for the intercept, and for all weights together.
UNSURE = 10  # Rows for each weight, until which a probability allows for the weights' variance.
WIND_UP = 10.0  # In priors: how far forgetting may loosen a weight that no row informs.
LEVEL_MEMORY = 32.0  # Rows over which the residuals' signs are averaged. Beyond the limit,
LEVEL_LIMIT = 0.55  # over four standard deviations of that average, the level has moved,
LEVEL_SPEED = 16.0  # and the intercept forgets this much faster than the half life says.
ADAGRAD_RATE = 0.25  # In the target's spread, for standardised features,
BALL_RADIUS = 2.0  # as is the radius of the paper's gradient descent.
LOGIT_SPREAD = 3.5  # The target's spread, for labels.

# Profiles
CURVE_KNOTS = 24  # Enough for a turbine's power curve.
NOISE_KNOTS = 12  # Noise changes more smoothly than the prediction, and every model stores these.
SEASON_STEP = 1800.0  # Seconds between knots: rush hours need half hours.
KNOT_GAIN = 5.0  # Over that of a running mean, so that a knot outgrows its first rows.
KNOT_PRIOR = 2.0  # In rows. A weekly knot gets few, and must learn from its first.
NOISE_DAMPING = 4.0  # One row says little of the noise, so its knots move a quarter at most.
QUIETEST = 6.0  # The log of how far below the overall noise a place may be; an exact one has none.
SKILL = 3.0  # The log-likelihood that a profile must gain over none, so that chance is not enough,
SKILL_MEMORY = 500.0  # over this many rows,
ROW_SKILL = 6.0  # with at most this from one.

# The contest
EXCESS = 0.3  # The excess of misfits that starts a challenger, well above chance,
EXCESS_MEMORY = 16.0  # over this many rows.
PATIENCE = 74  # Rows before it may take over. With the excess, a fault of 80 rows is no change.
LONGEST_TRIAL = 300  # A challenger that has not won by now is no better.
PROOF = 15.0  # The log-likelihood ratio that changes the fit in charge.
ROW_EVIDENCE = 0.5  # The most that one row gives a challenger, so that it must win most rows.
RETURN_ROWS = 4.0  # The fewest rows that bring a parked fit back, or end a challenger.
HANDICAP = 0.1  # Taken from each row's evidence, so that an equal fit never wins by chance.
SHARPER = 3.0  # A challenger with so much less noise,
SPOILED = 0.12  # and this share of rows that begin a run of misfits, has told errors from noise.
SUSPICIOUS = 1024  # Rows for which a fit with no misfits at all is challenged.
COARSE = 10.0  # A fit whose feature spreads this much wider than its rival's has learned junk.
INHERITANCE = 0.2  # The log-likelihood per row that a challenger may lose by inheriting.
PARKED_ROWS = 5000  # After these the old fit is dropped, with its cost in time and bytes.
