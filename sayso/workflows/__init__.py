"""Workflow code. It runs in the sandbox, and every stored history must go on replaying.

Guard any change to the order of activities, timers or child workflows with `workflow.patched`.
"""
