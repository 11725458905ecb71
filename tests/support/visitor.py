"""Someone who uses the inbox's forms over plain HTTP, as a browser without scripts would."""

import html
import re
from html.parser import HTMLParser


class Visitor:
    def __init__(self, stack):
        self._stack = stack
        # Each connection closes by itself, so there is nothing to close afterwards.
        self.http = stack.new_client(follow_redirects=True, headers={"Connection": "close"})

    async def sign_in(self, name="ana", at="/sign-in"):
        await self.submit(await self.http.get(at), "token", token=await self._stack.token(name))
        return self

    async def submit(self, page, having, **changes):
        """Post the page's form that has a field or value `having`, with its hidden fields.

        An edit's ticks are posted too. A change to None leaves a field out, as unticking does.
        """
        forms = _Forms(page.text).forms
        action, fields = next((a, f) for a, f in forms if having in (*f, *f.values()))
        data = {name: text for name, text in (fields | changes).items() if text is not None}
        return await self.http.post(action or page.url, data=data)


def words(page):
    """The text of a page."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", page.text.replace("</p>", " "))).split())


def offered(page):
    """The actions that a request's page offers."""
    actions = re.findall(r'name="action" value="(\w+)"', page.text)
    return [*actions, *re.findall(r'href="\S+/(edit)[?"]', page.text)]


class _Forms(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.forms = []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        named = dict(attributes)
        if tag == "form":
            self.forms.append((named.get("action"), {}))
        elif tag == "input" and named.get("type") in ("hidden", "password"):
            self.forms[-1][1][named["name"]] = named.get("value", "")
        elif tag == "input" and named.get("name", "").startswith("f-") and "checked" in named:
            self.forms[-1][1][named["name"]] = named.get("value", "on")
