"""Taking each key's items in order, with state, in a batch and on a stream.

A `Machine` says what happens to a key. Many keys share one Beam key, a shard, because a runner's
cost follows its keys' cells and timers. `batch` gives a machine all of a shard at once. `stream`
keeps the shard in memory, and its state as a checkpoint and a log.
"""
