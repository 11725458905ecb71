"""The class of each `type` of channel. To add a type, write its module and add a line here."""

TYPES = {
    "email": "sayso.channels.email.Email",
    "slack": "sayso.channels.slack.Slack",
    "webhook": "sayso.channels.webhook.Webhook",
}
