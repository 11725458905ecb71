"""A run: its turns, timeline and transcript, who may read which part, and what erasure keeps."""
