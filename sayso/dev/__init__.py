"""Running everything on one machine: `sayso dev`, and the Temporal server behind it.

demo/: the example shop that `sayso demo` serves.
starter/: the files that `sayso init` copies into a new project.
"""
