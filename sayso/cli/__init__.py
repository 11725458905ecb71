"""The `sayso` command.

- `main` has the table of commands, and loads each on demand.
- `commands` has the commands, by the groups of `sayso --help`. Their help texts are the text of
  docs/reference/cli.md.
- `terminal` prints runs and requests, and prompts for decisions.

A command works either through the API (`api_session`) or on the ledger directly (`on_ledger`).
`options`, `lists` and `config_lookup` have the other things that commands share.
"""
