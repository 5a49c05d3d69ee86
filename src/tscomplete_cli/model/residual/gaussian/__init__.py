"""Gaussian models given by a precision operator, and conditioning on the observations."""
