"""Parsing and formatting of numbers and datetimes, independent of table layout."""
