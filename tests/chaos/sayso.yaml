# tests/chaos/checks.py states these rules again in its own words. Change both together.
timeout: 7d
people:
  boss: {admin: true}
  ana: {groups: [finance]}
  ben: {groups: [finance]}
  cy: {groups: [finance]}
  eve: {groups: [sales]}
rules:
  - {name: money, tool: [pay, upsert], effect: ask, approvers: [finance]}
  - {name: large, tool: [pay, upsert], when: "args.amount >= 1000", effect: ask, approvers: [finance], quorum: 2}
  - {name: huge, tool: "*", when: "has(args.amount) && args.amount >= 100000", effect: deny}
  - {name: urgent, tool: hurry, effect: ask, approvers: [finance], timeout: 1s}
  - {name: never, tool: purge, effect: deny}
