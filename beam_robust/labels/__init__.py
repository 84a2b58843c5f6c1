"""Predicting at once, and learning when the label comes."""
