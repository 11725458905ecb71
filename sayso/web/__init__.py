"""The web inbox: server-rendered pages where people decide requests and follow runs.

pages/: the routes, with a module for each page.
templates/: the Jinja templates.
static/: styles, fonts, and the scripts for live updates, drafts, fields and keyboard shortcuts.

Forms carry CSRF tokens, and cookies are `HttpOnly` and `SameSite=Lax`. The content security policy
forbids framing, inline script and other origins.
"""
