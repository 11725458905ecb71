"""The commands under "Set up": policy, channels, people, tokens, the gateway and the hook."""
