"""A Temporal server whose timers are prompt, and whose histories may be short."""

from tests.support.servers import TemporalServer


def temporal_with(folder, **history_limits):
    """`history_limits` are counts of events: `suggestContinueAsNew`, `warn` and `error`."""
    settings = {f"limit.historyCount.{name}": count for name, count in history_limits.items()}
    # By default a timer, a retry and a continue-as-new each take at least a second.
    settings["history.workflowIdReuseMinimalInterval"] = '"0s"'
    settings["history.timerProcessorMaxTimeShift"] = '"10ms"'
    options = [f"--dynamic-config-value={name}={value}" for name, value in settings.items()]
    return TemporalServer(folder, extra_args=options)
