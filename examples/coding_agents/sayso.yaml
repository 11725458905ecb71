people:
  ana: {admin: true}

services:
  laptop: {agents: [claude, codex, gemini]}

rules:
  - name: reading-tools
    tool: [Read, Glob, Grep, read_file, read_many_files, glob, grep_search, list_directory]
    effect: allow
  - name: reading-commands
    tool: [Bash, run_shell_command]
    when: args.command.onlyReadsOrRuns(['git add', 'mkdir'])
    effect: allow
  - name: no-pushing
    tool: [Bash, run_shell_command]
    # `mayRun` is also true of a line that it is unsure of. Most of those should ask, as the rest do.
    when: args.command.mayRun(['git push']) && args.command.matches(r'\bgit\b[^;&|\n]*\bpush\b')
    effect: deny
    reason: A person pushes, after reading the branch
