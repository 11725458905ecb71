# Requests go to desk.py, which may decide them.
channels:
  desk:
    type: webhook
    url: http://127.0.0.1:${DESK_PORT:-8900}/
    secret: ${WEBHOOK_SECRET}
    can_decide: true

rules:
  - {name: refunds, tool: refund, effect: ask, notify: [desk], remind_every: 1m, timeout: 10m}
