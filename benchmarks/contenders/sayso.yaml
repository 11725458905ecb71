trust_temporal_signals: true  # The section `scaling` sends signals by hand.

people:
  ana: {admin: true}
  ben: {groups: [support]}
  cy: {groups: [finance]}

services:
  backend: {agents: [support, reader, batch]}

rules:
  - {name: small, tool: refund, when: "args.amount <= 20", effect: allow}
  - name: usual
    tool: refund
    when: args.amount > 20 && args.amount <= 1000
    effect: ask
    approvers: [support]
  - {name: large, tool: refund, when: "args.amount > 1000", effect: ask, approvers: [finance]}
  - {name: huge, tool: refund, when: "args.amount > 10000", effect: deny, reason: Too much}
