"""Every tuned constant of the monitor, with its reason. The sensitivity divides the margins."""

HOUR = 3600.0
DAY = 24 * HOUR
WEEK = 7 * DAY

# Habits: of an incident's weight, a gap's length, and the length of a run of one value
HABIT = 3  # What came so often
HABIT_SECONDS = 24 * DAY  # in this time comes about weekly,
PUNCTUAL = 0.02  # and two intervals that differ by under this share are a schedule.
WORSE = 2.0  # Trouble is no longer its habit at so many times the size.
PRECEDENTS = 8  # Of each sort.
ENOUGH = 16  # Gaps, or changes of value, before it is known what is usual. Also the shortest run.
SILENT_GAPS = 10.0  # A silence lasts this many typical gaps, so that a few lost rows are none.

# Charts
LOT = 24  # Ranges take rows in such lots, one lot late. The recent mean is over two.
RESIDUAL_ROWS = 8.0  # The memory of the recent residual from the day's rhythm,
LEVEL_ROWS = 500.0  # and of the level and the rhythm.
KNOTS = 48  # Of the rhythm: one for each half hour.
BLOCKS = 12  # A range is kept in blocks, and the oldest is dropped whole,
BLOCK_CHANGES = 128  # once each has so many changes of value, and all cover the time of a habit.
CLIP = 3.0  # In ranges. A value counts as at most this far out, so that a glitch deafens nothing.

# Control limits
SIGMAS = 4.5  # A limit is so many standard deviations from the chart's mean,
NARROW = 0.05  # but at least this share of its range beyond that range,
WIDE = 0.2  # and at most this, once the key is old. A lone value must always be so far out.
ERRORS = 0.75  # A model's errors, whose size varies with the features, get this share.
GROSS = 4.0  # In margins. Such trouble widens no range for good, and is told despite a hold-off.
SELDOM = 0.2  # Unless under this share of the values move, as with rain, which is all bursts.

# Young keys
FEWEST_ROWS = 5  # The first rows are screened by their median, once there are this many.
YOUNG = 400.0  # Changes of value at which margins are still twice as wide,
SETTLED = 250.0  # and before which the smooth charts have seen too little to be used.
YOUNGEST = 10.0  # Margins are never more times wider, unless the values mostly repeat.
SLIGHT = 0.1  # Of a young key's level, or of the largest move of a target with features.

# Incidents
CALM = 10  # Sound rows that close one.
QUIET = 100  # Rows with no alarm before the next alert.
LASTING = 80  # Rows that make a level shift. The model adopts a change after about as many.
LONGEST = 2000  # Rows after which a level shift or a drift is the key's new normal.
HEAVIEST_ROW = 100.0  # In thresholds. An absurd reading weighs as much as a hundred doubtful ones.
LEAST_WEIGHT = 4.0  # An incident that weighs less is no alert for its weight,
ORDINARY = 0.1  # and an error of a size that the model often makes counts for this share.
