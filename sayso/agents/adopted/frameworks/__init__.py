"""One module for each framework. None is imported until one of its agents is adopted."""
