"""The environment variables that are neither a field of `Settings` nor an option's `envvar`.

Each row is the variable, its default and its meaning, in Markdown.
"""

OURS = [
    (
        "`SAYSO_CONFIG`",
        "`sayso.yaml` or `sayso.yml`",
        "The config file, where `--config` is not given.",
    ),
    (
        "`SAYSO_URL`",
        "a running `sayso dev`",
        "The API's address, for commands, the Python client, the gateway and the hook.",
    ),
    ("`SAYSO_TOKEN`", "a running `sayso dev`'s", "The token that is sent to `SAYSO_URL`."),
    (
        "`SAYSO_LOG_FORMAT`",
        "`text` on a terminal, else `json`",
        "The format of the logs, which go to standard error. A JSON line has `time`, `level`, "
        "`logger` and `message`, and where they apply `run_id`, `request_id` and `exception`.",
    ),
    (
        "`SAYSO_LOG_LEVEL`",
        "`info`; `warning` under `sayso dev`",
        "`debug`, `info`, `warning`, `error` or `critical`. At any level the HTTP, Slack, SMTP, "
        "SQL and model libraries log only warnings and errors, because URLs and arguments can hold "
        "secrets.",
    ),
    (
        "`SAYSO_GATEWAY_TOKEN`",
        "",
        "The bearer token that HTTP clients of `sayso gateway` must send. Required beyond "
        "loopback.",
    ),
    (
        "`SAYSO_REVIEWER_TOKEN`",
        "",
        "A person's token. With it, `sayso gateway --port` prompts that person on its own "
        "terminal.",
    ),
    (
        "`SAYSO_TEMPORAL_BIN`",
        "found on `PATH`, or fetched",
        "The `temporal` program that `sayso dev` and `sayso demo` run.",
    ),
    (
        "`SAYSO_TEST_SERVER_BIN`",
        "found, or fetched by Temporal's SDK",
        "Temporal's time-skipping server, for `sayso.testing`.",
    ),
]

OTHERS = [
    (
        "`TEMPORAL_ADDRESS`, `TEMPORAL_NAMESPACE`",
        "`127.0.0.1:7233`, `default`",
        "Where Temporal is. Temporal's other client settings apply too, such as `TEMPORAL_API_KEY` "
        "and a `temporal.toml` profile: see [Deployment](../deployment.md).",
    ),
    (
        "`OTEL_EXPORTER_OTLP_ENDPOINT`, `OTEL_TRACES_EXPORTER`",
        "",
        "Either turns [tracing](../tracing.md) on. OpenTelemetry's other settings then apply too.",
    ),
    (
        "`OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT`",
        "",
        "With `true`, spans also carry [content](../tracing.md).",
    ),
    ("`NO_COLOR`", "", "Turns off colour in the output of commands."),
    (
        "`XDG_CACHE_HOME`",
        "`~/.cache`; `~/Library/Caches` on macOS",
        "`sayso dev` keeps the `temporal` program that it fetched in `sayso` under this folder.",
    ),
    (
        "`XDG_STATE_HOME`",
        "`~/.local/state`",
        "Files that must stay outside a project, such as the people's tokens of `sayso dev`, go in "
        "`sayso` under this folder.",
    ),
    (
        "`CLAUDE_CONFIG_DIR`, `CODEX_HOME`, `GEMINI_CLI_HOME`",
        "",
        "Each moves the user settings of a coding agent, which `sayso hook install` writes to.",
    ),
]
