# The demo shop's people and policy. Copy it as a start for your own.
default: {effect: ask, approvers: [support]}
delegation: true
timeout: 7d

people:
  ana: {groups: [support], admin: true}
  ben: {groups: [finance]}
  cy: {groups: [finance]}
  dee: {groups: [directors]}

services:
  shop-backend: {agents: [support]}

questions:
  approvers: [support]

rules:
  - name: small-refund
    tool: refund
    when: args.amount <= 20
    effect: allow
    budget: {sum: args.amount, max: 100, per: 1d}

  - name: refund
    tool: refund
    when: args.amount > 20 && args.amount <= 1000
    effect: ask
    approvers_from: facts.owner  # The shop's database says who looks after the customer.
    approvers: [support]
    timeout: 3d

  - name: large-refund
    tool: refund
    when: args.amount > 1000
    effect: ask
    approvers: [finance]
    quorum: 2
    timeout: 5d
    escalate: [{after: 2d, approvers: [directors]}]

  - name: huge-refund
    tool: refund
    when: args.amount > 10000
    effect: deny
    reason: Refunds above $10,000 go through the bank, never through an agent.

  - name: customer-mail
    tool: email_customer
    effect: ask
    approvers: [support]
    timeout: 1d

  - name: erase-data
    tool: delete_customer
    effect: ask
    approvers: [ana, directors]
    on_timeout: stop
