"""The imputation model. It takes and returns arrays, and performs no input or output."""
