# A function settles the clear cases, a judge model the likely ones, and people the rest.
deciders:
  checks:
    type: python
    function: refund_checks:clear_cases
    fallback: triage
  triage:
    type: judge # Uses OPENAI_API_KEY. Without one it fails, and so passes to people.
    criteria: Refund only goods that arrived broken, or never arrived.
    confidence_threshold: 0.8
    fallback: people

rules:
  - {name: refunds, tool: refund, effect: ask, decider: checks}
  # A decider meets only its own rule, so this one always needs a person.
  - {name: large, tool: refund, when: "args.amount > 500", effect: ask}
