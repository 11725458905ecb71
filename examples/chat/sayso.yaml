people:
  ana: {groups: [finance], admin: true}

services:
  shop: {agents: [support], end_users: true}

rules:
  - {name: confirm, tool: refund, when: args.amount <= 100, effect: ask, approvers: [end_user]}
  - {name: large, tool: refund, when: args.amount > 100, effect: ask, approvers: [finance], timeout: 3d}
