people:
  ana: {groups: [payables, controllers], admin: true}

services:
  backend: {agents: [clerk]}

channels:
  books:
    type: webhook
    url: http://127.0.0.1:${BACKEND_PORT:-8900}/
    secret: ${WEBHOOK_SECRET}

runs: {notify: [books]}

# The backend sets the limit, and the model cannot.
rules:
  - {name: small, tool: pay, when: args.amount <= context.limit, effect: allow}
  - {name: large, tool: pay, when: args.amount > context.limit, effect: ask, approvers: [controllers]}
