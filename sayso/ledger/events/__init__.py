"""What a commit tells others: timeline events, the outbox for Temporal, and notices."""
