people:
  ana: {groups: [support], admin: true}
  ben: {groups: [finance]}
rules:
  - {tool: refund, when: args.amount <= 20, effect: allow}
  - {tool: refund, when: args.amount > 20, effect: ask, approvers: [finance], timeout: 3 days}
