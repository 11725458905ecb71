people:
  ana: {groups: [support], admin: true}
  ben: {groups: [finance]}
  cy: {groups: [finance]}
  dee: {groups: [directors]}
rules:
  - {name: refunds, tool: refund, effect: ask, approvers: [support], timeout: 3d}
  - name: large
    tool: refund
    when: args.amount > 1000
    effect: ask
    approvers: [finance]
    quorum: 2
    self_approval: false
    timeout: 3d
    remind_every: 1d
    escalate: [{after: 2d, approvers: [directors]}]
