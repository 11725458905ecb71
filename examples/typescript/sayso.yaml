people:
  ana: {admin: true}

services:
  shop: {agents: [support]}

rules:
  - {name: refunds, tool: refund, effect: ask}
