"""Detection of observations that are likely to be faulty."""
