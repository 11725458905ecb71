"""The use cases. The API, the inbox, channels and the test harness all go through these."""
