"""The OpenAPI document. FastAPI drafts it from the routes, and `document` completes the draft.

`bodies` adds the rules that only validators know, `webhooks` what Sayso itself POSTs, and
`docstrings` the description of each field. The tests check every reply against the document.
"""
