"""Channels: the ways to tell people of a request, in Slack, by webhook or by e-mail.

A channel only sends notices. A decision that comes back enters through `sayso.api.callbacks`.
`base` has the contract that each type of channel implements, and `registry` lists the types.
"""
