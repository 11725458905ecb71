"""Activities: everything that a workflow needs done in the world. All are safe to retry."""
