"""Sayso's gate in other frameworks' own terms, for agents that run in users' own workflows.

Each package imports its framework, so nothing else in Sayso imports these.
"""
