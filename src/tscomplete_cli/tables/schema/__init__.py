"""Inference of the time columns, the group keys and the series of a table."""
