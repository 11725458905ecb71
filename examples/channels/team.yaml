# Slack first, and e-mail to the directors if nobody has decided in two days.
people:
  ana: {groups: [finance], slack: U0123ABCD, admin: true}
  ben: {groups: [finance], slack: U0456EFGH}
  dee: {groups: [directors], email: dee@example.com}

channels:
  ops:
    type: slack
    channel: "#approvals"
    token: ${SLACK_BOT_TOKEN}
    app_token: ${SLACK_APP_TOKEN}
  mail:
    type: email
    host: smtp.example.com
    from: Sayso <sayso@example.com>
    username: sayso
    password: ${SMTP_PASSWORD}

rules:
  - name: refunds
    tool: refund
    effect: ask
    approvers: [finance]
    timeout: 3d
    remind_every: 1d
    notify: [ops]
    escalate: [{after: 2d, approvers: [directors], notify: [mail]}]
