"""Every tuned constant of the forecaster, with its reason. A slot is one usual gap between rows."""

# The past
SLOTS = 2240  # Three months of hours, in 20 kB.
MOST_SLOTS = 9000  # A faster series keeps three days if they fit in these,
CELL = 1800.0  # and has the mean of each half hour
CELLS = 1104  # for 23 days.
CYCLES = 5  # Earlier periods that a season looks at.
LATE = 32.0  # Slots. A row further behind the latest is only judged,
REWIND = 8  # until this many in a row show that the clock was wrong.
LEAP = (
    100 * 86_400.0
)  # Seconds. One that is further ahead than this and the ring waits for a second.

# The vote
LOSS_MEMORY = 256.0  # Rows over which an expert's errors are averaged.
LEADERS = 5  # Experts that vote,
ELECTION = 8  # chosen afresh after so many rows.
MAJORITY = 12  # An expert whose regret is 6% larger gets half the votes.
SMOOTHING = (2.0, 6.0, 32.0)  # Rows that each running mean remembers.
DRIFT_MEMORY = 48.0  # Rows, for the mean step.
PRIOR = 0.1  # The variance of an autoregressive weight at first,
DIFFUSION = 2e-6  # and what each row adds to it.

# Scales
SCALE_MEMORY = 128.0  # Rows.
VOLATILITY_MEMORY = 8.0  # Rows. Large errors come together,
VOLATILITY_SHARE = 0.35  # so the latest make this much of a width.
HOUR_MEMORY = 16.0  # Days, for how each hour's scale differs,
HOUR_RATIO = 8.0  # by at most this factor.

# The baseline
LEVEL_MEMORY = 64.0  # Rows. A fault that builds up faster than this shows against it.
HANDICAP = 1.25  # On the losses with which a new season begins, so that it must earn the lead.
PACE = 900.0  # Seconds. For a season, rows that come faster count for no more than these.
YOUNG = 200.0  # Rows at which its threshold is twice as wide: a series has shown little by then.
PATIENCE = 80  # Refusals in a row that make a new level; a young series needs a quarter of its age.
SHIFTS = 4  # Level shifts that the seasons allow for when they look back.
PARKED_ROWS = 5000  # For so long the old level can come back.
HABIT_SECONDS = 42 * 86_400.0  # What comes k + 1 times in three to six weeks is a habit,
HABIT_ROWS = 1000  # or in this many rows, if that is longer.
WORSENING = 2.0  # But not after so many records, or each jump would excuse the next.
RECORD = 1.05  # A record beats the largest jump by this factor,
NO_RECORD = 0.25  # and a jump that falls just short takes this much of one away.
COHERENT = 3  # Rows that must agree before a prediction follows them to an absurd level.
TURBULENT = 4.0  # After a jump that lasted, moves of up to so many times its size are followed,
FADING = 0.85  # and that falls by this factor with each row.
JUMP_MEMORY = 8.0  # Jumps over which it is noted whether they last, and which season foresaw them.
ALIKE = 0.3  # Two jumps are the same one if they differ by less than this share.
RISES = 24  # Rises with no fall that make a series a counter.

# The survey
SURVEY = 128  # Rows between two, once there are as many.
SETTLED = 1025  # Each time that so many rows pass, the search for a cycle comes half as often,
RAREST = 4  # up to so many times.
LONGEST_CYCLE = 740  # Slots: three fit in the past.
SHRUNK = 300.0  # Steps so much smaller than their scale show that it was set by junk.
PERIODIC = 0.8  # A cycle's squared differences are under this share of those at shorter lags.
WANDERING = 0.6  # The log of how much further a series moves in eight times as long; 1 for a walk.

# Forecasts
ORIGINS = 24  # Earlier moments from which each expert is tried.
RECENCY = 0.92  # What each counts for, beside the one after it.
SHARPNESS = 5.0  # An expert with twice the best one's error gets 1/32 of its weight.
OPTIMISM = 1.1  # The weights were chosen on those same trials, whose errors are so much too small.
