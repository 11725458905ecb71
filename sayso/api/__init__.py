"""The JSON API. A route authenticates, calls a service and shapes the reply."""
