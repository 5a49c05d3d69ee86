"""Run lengths, interpolation and holdout masks for the gaps of a panel."""
