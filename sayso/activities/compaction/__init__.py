"""Shortening what a model is sent, so that a conversation can outgrow its context window.

Stored turns never change. A `Compaction` says what the model reads in their place, and stays the
same until the window fills again, so providers' prompt caches keep working in between.
"""
