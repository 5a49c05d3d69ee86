"""Error metrics, and the baseline methods that fills are compared with."""
