"""A request and how it is decided: its state, the state machine, seats, grants and permissions."""
