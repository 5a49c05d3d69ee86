"""The residual model: a stacked ensemble that predicts the data minus its low-rank trend.

`ensemble.py` is the entry point, and docs/method.md describes the model.

Arrays have shape (series_count, step_count) unless stated otherwise. `observations` has NaN at the
missing cells, and `values` has none. An array of length missing_count lists the missing cells in
row-major order. "Transformed" values are in the units of the partition's `PowerTransform`.

A constant marked as a judgement is a chosen value, not one derived from theory. Rerun the accuracy
benchmark of docs/accuracy.md after changing one.
"""
