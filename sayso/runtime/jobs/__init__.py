"""What each worker does in the background. Every job has a context manager, `running`."""
