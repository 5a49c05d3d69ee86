"""Alignment of timestamps to a regular grid."""
