"""The paper's risk bounds, and simulation from the model for which they are proved."""
