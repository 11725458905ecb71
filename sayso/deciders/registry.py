"""The class of each `type` of decider. To add a type, write its module and add a line here."""

TYPES = {
    "auto_approve": "sayso.deciders.automatic.AutoApprove",
    "auto_reject": "sayso.deciders.automatic.AutoReject",
    "judge": "sayso.deciders.judge_decider.Judge",
    "python": "sayso.deciders.python_decider.Python",
    "webhook": "sayso.deciders.webhook_decider.Webhook",
}
UNDECLARED = ("auto_approve", "auto_reject")
"""The types that a rule or a fallback may name with no entry under `deciders:`."""
