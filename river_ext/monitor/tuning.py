"""Every tuned constant of the monitor, with its reason. Margins shrink with the sensitivity."""

# The key's past
BLOCKS = 16  # Records are kept by the block, and the oldest block is dropped whole.
BLOCK_ROWS = 256  # A block has at least these rows,
BLOCK_SECONDS = 86_400.0  # and lasts a day, so that a fast key remembers weeks too,
BLOCK_SHARE = 8  # or holds one in so many of all its rows, so that a young key has blocks.
LARGEST = 8  # How many of the longest gaps, longest repeats and heaviest incidents are kept.
LAG = 24  # Signals join the records in lots of these rows, one lot late, or a ramp would pass.

# Signals
MEAN_ROWS = 24.0  # The memories of the recent mean,
RESIDUAL_ROWS = 8.0  # of the recent residual from the day's rhythm,
ROUGHNESS_ROWS = 32.0  # of the size of a step,
LEVEL_ROWS = 500.0  # of the level and the rhythm,
SPREAD_ROWS = 1000.0  # and of each signal's mean and variance.
UNSTEADY = 32  # Rows for which the smooth signals are not yet smooth, and set no records.
KNOTS = 48  # Of the rhythm: one for each half hour.
KNOT_GAIN = 2.0  # Over that of a running mean, as each row is shared between two knots.
KNOT_PRIOR = 10.0  # In rows, so that a first day is not taken for the rhythm.
CLIP = 3.0  # In ranges. A value counts as at most this far out, so that a glitch deafens nothing.

# Records
WIDE = 0.18  # In ranges: a signal this far past its record has broken it,
NARROW = 0.07  # and so has one this far,
SIGNIFICANT = 4.5  # if it is also this many standard deviations from its mean.
YOUNG = 600.0  # Rows at which the wide margin is twice as wide: noise still sets records then.
SETTLED = 400  # Rows. With fewer, the margins are wider by the square of the shortfall.
SMOOTH_ROWS = 300  # With fewer, a first day would break the records of the smooth signals.
GRAVE = 2.0  # In thresholds. A series with no usual level has no records, and this stands for them.
QUIET = 50  # Rows with no alarm before the next alert,
ESCALATION = 4.0  # unless it is this many times further past its margin.

# A key's first rows
FIRST_ROWS = 32  # They have no records, and are screened by their median,
FEWEST_ROWS = 5  # once there are this many.
GROSS = 30.0  # In median deviations, and more while the rows are few.

# Grouping
CALM = 10  # Sound rows that close an incident.
BURST_ROWS = 3  # Fewer are a spike.
BACK = 48  # Rows in their old range that end a level shift or a drift.
LASTING = 80  # Rows that make a level shift. The model adopts a change after about as many.
LONGEST = 2000  # Rows after which a level shift or a drift is the key's new normal.
HEAVIEST_ROW = 100.0  # In thresholds. An absurd reading weighs as much as a hundred doubtful ones.
MOST_MISSED = 1000.0  # Rows that a silence counts for: a key that is off for a season is no worse.
LEAST_WEIGHT = 5.0  # An incident that weighs less is no alert for its weight,
WORSE = 2.0  # nor is one under this many times the key's second heaviest.

# Drift
DRIFT_AGE = 3  # Blocks. The level is compared with what it was at least so long ago,
FEW_BLOCKS = 3  # in at least this many,
DRIFT_RANGES = 0.5  # and must be this far outside its range of then,
DRIFT_WANDER = 1.0  # and this far in standard deviations of the recent residual.

# Gaps and repeats
LONGER = 2.0  # Times the usual longest one.
SILENT_GAPS = 10.0  # A silence also lasts this many typical gaps, so a few lost rows are none.
STUCK_ROWS = 16  # Rounded values often repeat for fewer.
ENOUGH = 16  # Gaps, or changes of value, before it is known what is usual.
