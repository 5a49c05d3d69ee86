"""Conversion of CSV, Parquet and Arrow tables to panels, and back."""
