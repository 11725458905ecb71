"""The types of channel. A new one is a file and a line here."""

TYPES = {
    "email": "sayso.channels.email.Email",
    "slack": "sayso.channels.slack.Slack",
    "webhook": "sayso.channels.webhook.Webhook",
}
