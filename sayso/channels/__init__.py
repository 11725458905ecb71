"""Ways to reach people. A channel tells; only the workflow decides."""
