"""Activities: the I/O that workflows need, such as asking a model or running a tool.

Every activity is safe to retry.
"""
