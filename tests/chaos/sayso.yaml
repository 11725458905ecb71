# tests/chaos/checks.py states these rules again in its own words. Change both together.
timeout: 7d
people:
  boss: {admin: true}
  ana: {groups: [finance]}
  ben: {groups: [finance]}
  cy: {groups: [finance]}
  eve: {groups: [sales]}
services:
  backend: {agents: [outside]}
channels:
  hook: {type: webhook, url: "${CHAOS_WEBHOOK}", can_decide: true}
default: {effect: ask, approvers: [finance]}
rules:
  - {name: money, tool: [pay, upsert], effect: ask, approvers: [finance]}
  - {name: large, tool: [pay, upsert], when: "args.amount >= 1000", effect: ask, approvers: [finance], quorum: 2, notify: [hook]}
  - {name: huge, tool: "*", when: "has(args.amount) && args.amount >= 100000", effect: deny}
  - {name: urgent, tool: hurry, effect: ask, approvers: [finance], timeout: 1s}
  - {name: never, tool: purge, effect: deny}
  - {name: told, tool: post, effect: ask, approvers: [finance, hook], notify: [hook]}
  - {name: petty, tool: tip, effect: allow, budget: {max: 2, per: 5m, by: args.pool}}
  - {name: soon, tool: pay, when: "args.then == 'soon'", effect: ask, approvers: [finance], timeout: 5m}
  - {name: reads, tool: look, effect: allow}
