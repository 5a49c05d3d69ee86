"""Serialization of filled tables."""
