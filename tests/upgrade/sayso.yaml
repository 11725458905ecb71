timeout: 7d
people:
  ana: {admin: true}
  ben: {groups: [finance]}
  cy: {groups: [finance]}
  dee: {groups: [directors]}
services:
  backend: {agents: [support]}
channels:
  hook: {type: webhook, url: "${WEBHOOK}", can_decide: true}
  down: {type: webhook, url: "${WEBHOOK_THAT_IS_DOWN}"}
rules:
  - {name: plain, tool: refund, when: "args.case == 'plain'", effect: ask}
  - {name: pair, tool: refund, when: "args.case == 'pair'", effect: ask, approvers: [finance], quorum: 2}
  - {name: told, tool: refund, when: "args.case == 'told'", effect: ask, notify: [hook]}
  - {name: untold, tool: refund, when: "args.case == 'untold'", effect: ask, notify: [down]}
  - {name: brief, tool: refund, when: "args.case == 'brief'", effect: ask, timeout: 8s}
  - name: slow
    tool: refund
    when: args.case == 'slow'
    effect: ask
    approvers: [finance]
    remind_every: 3s
    escalate: [{after: 6s, approvers: [directors]}]
