"""Conversion of a file to rows and named columns, without interpreting them."""
