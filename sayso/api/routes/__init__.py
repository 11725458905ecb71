"""The JSON routes, one module for each kind of thing.

A route's docstring is its description in the OpenAPI document and in docs/reference/http.md.
"""
