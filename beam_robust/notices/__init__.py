"""`ToNotices`, a machine around `river_ext.notices`, and the sink `SendNotices`."""
