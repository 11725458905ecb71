people:
  ana: {groups: [sre], admin: true}

rules:
  - {name: look, server: git, tool: [git_log, git_show, git_status, "git_diff*"], effect: allow}
  # An ask rule for an agent also holds for its sub-agents.
  - name: changes
    agent: on-call
    tool: [roll_back, git_create_branch, git_commit]
    effect: ask
    approvers: [sre]
