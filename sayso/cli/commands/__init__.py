"""One package for each group of `sayso --help`, with a module for each command or related few."""
