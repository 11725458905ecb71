"""Text that people read, written once for the API, the inbox, the terminal and the channels.

What the model reads of a call is in `core/calls/outcomes.py`, and the timeline's sentences are in
`core/runs/timeline.py`.
"""
