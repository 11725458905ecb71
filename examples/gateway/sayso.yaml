people:
  ana: {admin: true}

services:
  laptop: {agents: [coder]}

# Any other tool, such as git_commit, waits for a person.
rules:
  - name: look-and-stage
    server: git
    tool: [git_status, git_log, git_show, git_branch, "git_diff*", git_add]
    effect: allow
  - name: no-reset
    server: git
    tool: git_reset
    effect: deny
    reason: Leave what is staged alone
