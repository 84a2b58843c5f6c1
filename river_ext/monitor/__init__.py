"""Incidents and alerts: `Monitor` for a model's rows, and `Tracker` for any observations."""

from river_ext.monitor.incident import ChannelIncident, Incident, Kind
from river_ext.monitor.monitor import Monitor
from river_ext.monitor.tracker import Tracker

__all__ = ["ChannelIncident", "Incident", "Kind", "Monitor", "Tracker"]
