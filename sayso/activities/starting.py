"""Checking a run that was started straight from Temporal, and so skipped the API's checks."""

import re

from temporalio.exceptions import ApplicationError

from sayso.activities.base import Activities, expected_failure
from sayso.core.errors import Invalid, TooLarge
from sayso.core.ids import ID_PATTERN
from sayso.core.limits import check_context
from sayso.core.wire.workflow_inputs import RunInput
from sayso.core.wording.text import did_you_mean


class Starting(Activities):
    async def require_own_id(self, run_id: str, start: RunInput) -> None:
        if await self.ledger.runs.id_is_taken(run_id, start):
            raise _started_wrongly("an earlier run has its workflow id. Give each run a new one.")

    def check_direct_start(self, run_id: str, start: RunInput) -> None:
        """Apply the API's checks to a run that a Schedule or another Temporal client started.

        An agent that this worker does not serve is not refused here. See `model_retries.py`.
        """
        roster = self.runtime.roster
        try:
            if start.fault:
                raise Invalid(start.fault)
            if not re.fullmatch(ID_PATTERN, run_id):
                raise Invalid("its workflow id may have only up to 128 letters, digits and _.:-")
            check_context(start.context)
            starter = roster.principal(start.started_by or "")
            if start.started_by and not starter:
                # If the starter's name were misspelt, the real starter could approve their own
                # call.
                hint = did_you_mean(start.started_by, [*roster.people, *roster.services])
                raise Invalid(f"started_by: the config has no {start.started_by!r}.{hint}")
            if starter and not starter.may_use(start.agent):
                raise Invalid(f"started_by: {starter.name} may not use the agent {start.agent!r}.")
        except (Invalid, TooLarge) as error:
            raise _started_wrongly(str(error)) from None
        if (served := self.agents.get(start.agent)) and not served.info.startable:
            raise expected_failure(f"{start.agent} is served only as a sub-agent.", (), final=True)


def _started_wrongly(cause: str) -> ApplicationError:
    return expected_failure(f"The run was started wrongly: {cause}", (), final=True)
