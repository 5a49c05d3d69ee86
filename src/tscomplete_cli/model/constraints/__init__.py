"""Constraints that are inferred from a series and enforced on its fills."""
