"""Every tuned constant of pooling, with its reason. A width is a row's expected noise."""

# A key's deviation
SLOPES = 16  # Numeric features with a slope for each key. A key's state grows as their square.
CLIPPED_MEAN = 0.978  # Of a Gaussian's square, cut off at a misfit.
NOISE_PRIOR = 16.0  # Rows that the fleet's noise counts for, in a key's own.
NOISE_GAIN = 2.0  # Over that of a running mean, so that a key outgrows it.
NOISE_MEMORY = 256.0  # Rows. Keeps a noise steady to a few percent.
LONGEST_STEP = 4.0  # In log-odds. Newton's step after a confident miss has no bound of its own.
PATIENCE = 80  # Refusals in a row that make a new level; a younger key needs as many as it had,
LEAST_PATIENCE = 4  # and at least these, which also bring the old level back.

# The panel, a sample of keys that shows how much keys differ
PANEL = 512  # Keys. They give a variance to about 6%.
PROBES = 8  # Seats that a key may take.
IDLE_ROWS = 65_536  # A seat is free after these, or a quarter of all rows so far if that is more.
FLEET_GAIN = 8.0  # The noise starts with the keys' differences in it, and must shed them.
LARGEST_SHARE = 9.0  # In variances: three deviations, beyond which a key is broken, not different.
LONGEST_STRIDE = 2048  # Rows between two estimates, which then take a tenth of the time.
SHAPE_MEMORY = 64.0  # Rows over which the shared model's widths are averaged.
FAR = 8.0  # In standard deviations. A key's slope is not trusted beyond.
LOGIT_SPREAD = 1.8  # The noise of a label, in log-odds.

# Fair shares
RECENT = 256  # The latest rows that the shared model learned, of which one key may have
FAIR_SHARES = 2  # this many times its share among the active keys,
MOST_ACTIVE = 32  # counting no more than these: a sixteenth is too little to spoil it.
ACTIVE_ROWS = 16_384  # A key is active for so many rows of the fleet.
