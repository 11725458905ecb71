"""What callers can do, such as start a run or decide a request, with the checks of their rights.

The API, the inbox, channels and the test harness all go through these functions. Sign-in, metrics
and Temporal's codec server are here too.
"""
