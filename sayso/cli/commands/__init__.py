"""One package for each group of `sayso --help`, and one module for each command or pair."""
