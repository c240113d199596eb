"""The policy that a new user starts with."""

STARTER_POLICY = """\
# gatepost's policy. A change takes effect on the next call; try one with `gatepost check 'COMMAND'`.
# It names no `mode` or `default`, so a coding agent's own settings decide whatever these rules do not.
version = 1

allow = [
  "Bash(@known)",  # commands whose whole effect is understood, such as `git status` and `grep`
  # "Bash(pytest *)",
]
ask = [
  # "Bash(git push *)",
]
deny = [
  "Bash(git push --force *)",
  # "Read(**/.env*)",
]
"""
