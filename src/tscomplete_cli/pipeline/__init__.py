"""One module per command, from options to results. No module of this package uses the terminal."""
