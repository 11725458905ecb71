"""A run: its turns, timeline and transcript, what reviewers may read, and what erasure keeps."""
