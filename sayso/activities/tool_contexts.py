"""Making the `ToolContext` that users' code is given."""

import copy
from functools import partial

from sayso.agents.serving import ServedAgent
from sayso.agents.tools.base import File, ToolContext
from sayso.core.calls.verdicts import Call
from sayso.ledger import Ledger
from sayso.ledger.runs.turns import Progress


def tool_context(
    ledger: Ledger, served: ServedAgent, run_id: str, about: Progress | Call
) -> ToolContext:
    """Describe a run as it is now, or as it was at a call.

    The run's context is copied, so that no tool can alter what rules read.
    """
    return ToolContext(
        run_id,
        about.started_by,
        context=copy.deepcopy(about.context),
        deps=served.deps,
        end_user=about.end_user,
        files=[
            File(f.id, f.name, f.media_type, f.size, partial(ledger.files.content, f.id))
            for f in about.files
        ],
    )
