"""What a worker and an API share: settings, the live config, the ledger and Temporal.

`Runtime` holds all of these. The modules beside it hold logic that both kinds of process need, such
as committing a decision.

- `temporal`: the connection, payloads and their encryption, and sending the outbox.
- `live`: what a process keeps up to date: the config, people, other processes and events.
- `jobs`: what each worker does in the background.
- `telemetry`: logs and traces.
- `http`: serving an ASGI application.
- `migration`: moving an earlier release's open workflows to this release's code.
"""
