people:
  ben: {groups: [finance]}
  dee: {groups: [directors]}
channels:
  ops: {type: slack, channel: "#approvals", token: "${SLACK_BOT_TOKEN}"}
rules:
  - {name: small, tool: refund, when: "args.amount > 0 && args.amount <= 20", effect: allow}
  - name: large
    tool: refund
    when: args.amount > 20
    effect: ask
    approvers: [finance]
    timeout: 7d
    escalate: [{after: 2d, approvers: [directors]}]
    notify: [ops]
