"""The vocabulary and the request state machine. No I/O; time is always an argument."""
