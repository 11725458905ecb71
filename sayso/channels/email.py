"""A channel that mails each approver a personal link, at which they can decide."""

import re
import ssl
import textwrap
from contextlib import closing, suppress
from email.headerregistry import Address
from email.message import EmailMessage
from email.utils import formatdate, parseaddr
from pathlib import Path
from typing import Literal, Self

import aiosmtplib
from pydantic import Field, SecretStr, field_validator, model_validator

from sayso.channels import wording
from sayso.channels.base import Channel, ChannelError, Message
from sayso.channels.mail_oauth import OAuth
from sayso.channels.network import ANSWER_SECONDS, cause_of
from sayso.core.addresses import is_loopback
from sayso.core.ids import derive
from sayso.core.masking.masks import scrub
from sayso.core.people.principals import Principal
from sayso.core.wording.text import shorten

_SECTION_CHARS = 20_000
_PORTS = {"starttls": 587, "tls": 465, "none": 25}
_LEADS = {"reminded": "Reminder: ", "escalated": "Escalated: ", "delegated": "Handed to you: "}


class _Refused(ChannelError):
    """The server refused one recipient's mail, so the other mails may still be sent."""


class Email(Channel):
    """Mails each approver who has an `email` a link of their own, at which they can decide."""

    host: str
    """The SMTP server's host name, with no port."""
    port: int | None = Field(None, ge=1, le=65535)
    """Left out, it is 587, 465 or 25, for a `security` of `starttls`, `tls` or `none`."""
    sender: str = Field(alias="from")
    """The sender, as `sayso@example.com` or `Sayso <sayso@example.com>`."""
    security: Literal["starttls", "tls", "none"] = "starttls"
    """How the connection is encrypted. It never falls back to clear text."""
    username: str | None = Field(None, min_length=1)
    """The name to sign in with. It needs `password` or `oauth`, and is refused with `security:
    none` except on loopback.
    """
    password: SecretStr | None = Field(None, min_length=1)
    """The password for `username`."""
    oauth: OAuth | None = None
    """Sign in with an OAuth token in place of a password, as Microsoft 365 requires."""
    ca_file: Path | None = None
    """The PEM certificates of the authorities to trust. Left out, the system's are trusted."""

    @field_validator("host")
    @classmethod
    def _is_host(cls, host: str) -> str:
        if not re.fullmatch(r"([\w-]{1,63}\.)*[\w-]{1,63}\.?|(?i:[0-9a-f]*:){2}[0-9a-f:.]*", host):
            raise ValueError("it must be a host name such as smtp.example.com, with no port")
        return host

    @field_validator("sender")
    @classmethod
    def _is_address(cls, sender: str) -> str:
        one = r"[\w+'-]+(\.[\w+'-]+)*@[\w-]+(\.[\w-]+)*"
        fits = re.fullmatch(rf"{one}|[^<>@,;]*<{one}>", sender)
        plain = wording.one_line(sender) == sender
        if not (fits and plain and re.fullmatch(one, parseaddr(sender)[1], re.ASCII)):
            raise ValueError("it must be one address, like Sayso <sayso@example.com>")
        return sender

    @field_validator("ca_file")
    @classmethod
    def _holds_certificates(cls, path: Path | None) -> Path | None:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(str(path))
        except OSError:
            raise ValueError("it must be a readable file of PEM certificates") from None
        return path

    @model_validator(mode="after")
    def _can_sign_in_safely(self) -> Self:
        if self.password and self.oauth:
            raise ValueError("give `password` or `oauth`, not both")
        if (self.username is None) != (self.password is None and self.oauth is None):
            raise ValueError("`username` and either `password` or `oauth` go together")
        if self.username and self.security == "none" and not is_loopback(self.host):
            raise ValueError("with `security: none` the sign-in would travel in clear text")
        if self.port == _PORTS["tls"] and "security" not in self.model_fields_set:
            raise ValueError("port 465 speaks TLS from the start, so add `security: tls`")
        return self

    async def send(self, message: Message) -> str | None:
        """Mail everyone in `message.people` whom an earlier try has not reached.

        The mail about an outcome goes to every approver but the one who settled the request. It is
        sent as the request settles, which is usually before the call ends.
        """
        if message.waits_only_for_end_user:
            return None
        people = [person for person in message.people if person.email]
        if message.kind == "settled":
            people = [person for person in people if person.name != message.request.settled_by]
            if not (people and any(message.receipts)):
                return None
        elif not people:
            text = "Nobody to be told has an address. Give them `email` under `people`."
            raise ChannelError(text, permanent=True)
        mailed: list[str] = list(message.receipt.get("mailed", ()))
        refusals: list[_Refused] = []
        token = await self.oauth.access_token() if self.oauth else None
        for person in [person for person in people if person.name not in mailed]:
            try:
                await self._submit(await self._compose(message, person), person, token)
            except _Refused as refusal:
                refusals.append(refusal)
            else:
                mailed.append(person.name)
                await message.keep({"mailed": mailed})
        if refusals:
            done = [f"It went to {', '.join(mailed)}."] if mailed else []
            text = " ".join([*done, *map(str, refusals)])
            raise ChannelError(text, permanent=all(refusal.permanent for refusal in refusals))
        return f"mailed {', '.join(mailed)}"

    async def _compose(self, message: Message, person: Principal) -> EmailMessage:
        name, address = parseaddr(self.sender)
        domain = address.rpartition("@")[2]
        mail = EmailMessage()
        mail["From"] = Address(name, addr_spec=address)
        mail["To"] = person.email
        # The `email` library would decode "=?" as a MIME encoded word, which would let an agent's
        # name put any character in the subject. So break that sequence up.
        mail["Subject"] = f"[Sayso] {shorten(_subject(message), 150)}".replace("=?", "= ?")
        mail["Date"] = formatdate(usegmt=True)
        id = derive("mail", message.id, person.name)
        mail["Message-ID"] = f"<{id}@{domain}>"
        # Amazon SES replaces Message-ID, so X-Sayso-Id identifies a repeat, and mails are threaded
        # by referring to a parent that is never sent. Gmail and Outlook also go by the subject, so
        # a reminder or an outcome may still start a new thread there.
        mail["X-Sayso-Id"] = id
        mail["References"] = f"<{derive('thread', message.request.id, person.name)}@{domain}>"
        mail["Auto-Submitted"] = "auto-generated"
        mail.set_content(await _text(message, person), cte="quoted-printable")
        return mail

    async def _submit(self, mail: EmailMessage, person: Principal, token: str | None) -> None:
        port = self.port or _PORTS[self.security]
        password = self.password.get_secret_value() if self.password else None
        server = f"The mail server {self.host}:{port}"

        def said(error: aiosmtplib.SMTPResponseException) -> str:
            text = wording.one_line(scrub(error.message, [password or token or ""]))
            return f"{error.code} {text.rstrip('.')}."

        client = aiosmtplib.SMTP(
            hostname=self.host,
            port=port,
            username=self.username if password else None,
            password=password,
            use_tls=self.security == "tls",
            start_tls=self.security == "starttls",  # None would fall back to clear text.
            cert_bundle=str(self.ca_file) if self.ca_file else None,
            timeout=ANSWER_SECONDS,
        )
        try:
            # Not `async with client`: if this task is cancelled during a mail, that would send QUIT
            # and hang waiting for the reply.
            with closing(client):
                await client.connect()
                if token is not None:
                    await client.auth_xoauth2(str(self.username), token)
                await client.send_message(mail, recipients=[str(person.email)])
                with suppress(aiosmtplib.SMTPException, OSError):
                    await client.quit(timeout=2)
        except (aiosmtplib.SMTPRecipientsRefused, aiosmtplib.SMTPDataError) as error:
            reply = error if isinstance(error, aiosmtplib.SMTPDataError) else error.recipients[0]
            text = f"The mail to {person.name} was refused: {said(reply)}"
            raise _Refused(text, permanent=reply.code >= 500) from None
        except aiosmtplib.SMTPNotSupported as error:
            text = f"The mail to {person.name} cannot be sent: {error.message}."
            raise _Refused(text, permanent=True) from None
        except aiosmtplib.SMTPResponseException as error:
            text = f"{server} answered {said(error)}"
            if password and isinstance(error, aiosmtplib.SMTPAuthenticationError):
                text += " Check `password`, or use `oauth` if the server takes no passwords."
            raise ChannelError(text, permanent=error.code >= 500) from None
        except OSError as error:
            raise ChannelError(f"{server} was not reached: {cause_of(error)}.") from None
        except aiosmtplib.SMTPException as error:
            raise ChannelError(f"{server} cannot be used: {error.message}") from None


def _subject(message: Message) -> str:
    request = message.request
    if message.kind == "test":
        return "Test message"
    if not request.pending:
        return f"{wording.lead(request)}: {wording.title(request)}"
    lead = _LEADS.get(message.kind, "Changed: " if request.revision > 1 else "")
    return lead + wording.title(request)


async def _text(message: Message, person: Principal) -> str:
    request = message.request
    if message.kind == "test":
        return wording.TEST
    blocks = [shorten(wording.title(request), 500)]
    if request.pending and (why := wording.standing_in(request, person)):
        blocks.append(why)
    if request.pending and request.form:
        blocks.append(f"Fill in the form by {wording.moment(request.expires_at)}:\n{message.url}")
    elif request.pending:
        # The link comes before the agent's text, which may hold links of its own.
        blocks += [
            f"Read it and decide by {wording.moment(request.expires_at)}:\n"
            + await message.link(person),
            f"Opening the link changes nothing. Whoever has it can decide as {person.name}, "
            "so do not forward this mail.",
        ]
    if request.approvals or not request.pending:
        blocks.append("\n".join(filter(None, [wording.status(request), wording.outcome(request)])))
    for label, text in wording.parts(request):
        # Quoted, so that an agent's text cannot pass for Sayso's own.
        block = f"{label}:\n" + textwrap.indent(text[:_SECTION_CHARS], "  | ", lambda _: True)
        if len(text) > _SECTION_CHARS:
            block += f"\nCut off after {_SECTION_CHARS:,} of {len(text):,} characters. "
            block += "Read the rest at the link."
        blocks.append(block)
    return "\n\n".join([*blocks, f"{wording.footer(request)}\nIn the inbox: {message.url}"])
