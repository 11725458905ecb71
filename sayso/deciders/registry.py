"""The types of decider. A new one is a file and a line here."""

TYPES = {
    "auto_approve": "sayso.deciders.automatic.AutoApprove",
    "auto_reject": "sayso.deciders.automatic.AutoReject",
    "judge": "sayso.deciders.model_judge.Judge",
    "python": "sayso.deciders.python_function.Python",
    "webhook": "sayso.deciders.http_service.Webhook",
}
UNDECLARED = ("auto_approve", "auto_reject")
"""The types that a rule or a fallback may name with no entry under `deciders:`."""
