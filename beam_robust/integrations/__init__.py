"""Adapters for Beam's `AnomalyDetection` (`anomaly`), `RunInference` (`inference`) and `yaml`.

Each is imported on its own, as the parts of Beam behind them are slow to load.
"""
