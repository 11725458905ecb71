"""A loopback mail server that insists on TLS and a sign-in, as a submission server does."""

import asyncio
import base64
import email.policy
import ipaddress
import re
import secrets
import ssl
from collections import defaultdict
from datetime import UTC, datetime, timedelta

from aiohttp import web
from aiosmtpd.smtp import SMTP, AuthResult
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.servers import free_port
from tests.support.stack import eventually

PASSWORD = "loopback-mail-password"


class Mail:
    def __init__(self, envelope):
        self.message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        (address,) = envelope.rcpt_tos
        self.to = address.partition("@")[0]
        self.subject = str(self.message["Subject"])
        self.text = self.message.get_content().replace("\r\n", "\n")
        self.links = re.findall(r"http://\S+", self.text)

    @property
    def link(self):
        (link,) = [link for link in self.links if "/decide/" in link]
        return link


class _Session(SMTP):
    # An access token is far longer than a command or a line of mail may be.
    line_length_limit = 12_288

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.command_size_limits = defaultdict(lambda: 512, AUTH=self.line_length_limit)


class MailServer:
    """`security` is what the server offers: starttls, tls or none."""

    def __init__(self, folder, security="starttls"):
        self.mails = []
        self.faults = defaultdict(list)
        """By person, the replies with which to refuse their next mails."""
        self.echoes = False
        """Refuse each mail, quoting its link as a spam filter would."""
        self.replaces_ids = False
        """Give each mail a Message-ID of the server's own, as Amazon SES does."""
        self._folder, self._security = folder, security

    async def __aenter__(self):
        context = self._tls()
        starts = self._security == "starttls"

        def session():
            return _Session(
                self,
                hostname="mail.test",
                tls_context=context if starts else None,
                require_starttls=starts,
                auth_require_tls=starts,
                authenticator=lambda *args: self._check_password(*args[-1]),
            )

        self._server = await asyncio.get_running_loop().create_server(
            session, "127.0.0.1", 0, ssl=context if self._security == "tls" else None
        )
        return self

    async def __aexit__(self, *raised):
        self._server.close()

    def config(self, **more):
        return {
            "type": "email",
            "host": "127.0.0.1",
            "port": self._server.sockets[0].getsockname()[1],
            "from": "Sayso <sayso@example.com>",
            "security": self._security,
            "username": "sayso",
            "password": PASSWORD,
            "ca_file": str(self._folder / "certificate.pem"),
            **more,
        }

    async def to(self, name, subject="", text=""):
        """Wait for a mail to this person whose subject holds `subject`, and its body `text`."""

        def fits(mail):
            return mail.to == name and subject in mail.subject and text in mail.text

        return await eventually(lambda: next(filter(fits, self.mails), None))

    async def handle_RCPT(self, server, session, envelope, address, options):
        if not session.authenticated:
            return "530 Authentication required"
        if faults := self.faults[address.partition("@")[0]]:
            return faults.pop(0)
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.echoes:
            return f"554 {Mail(envelope).link} is on a block list"
        self.mails.append(mail := Mail(envelope))
        if self.replaces_ids:
            mail.message.replace_header("Message-ID", f"<{secrets.token_hex()}@mail.test>")
        return "250 OK"

    def _check_password(self, name, password):
        return AuthResult(success=(name, password) == (b"sayso", PASSWORD.encode()), handled=False)

    def _tls(self):
        key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
        name = x509.Name.from_rfc4514_string("CN=mail.test")
        address = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
        certificate = (
            x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
            .not_valid_before(now - timedelta(days=1))
            .not_valid_after(now + timedelta(days=1))
            .add_extension(x509.SubjectAlternativeName([address]), critical=False)
            .sign(key, hashes.SHA256())
        )
        pem, paths = serialization.Encoding.PEM, [self._folder / "certificate.pem"]
        paths.append(self._folder / "key.pem")
        paths[0].write_bytes(certificate.public_bytes(pem))
        form = serialization.PrivateFormat.PKCS8
        paths[1].write_bytes(key.private_bytes(pem, form, serialization.NoEncryption()))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*paths)
        return context


class OAuthMailServer(MailServer):
    """Like Microsoft 365: it offers password sign-in and refuses it, and takes its own tokens."""

    SCOPE = "https://outlook.office365.com/.default"

    def __init__(self, folder):
        super().__init__(folder)
        self.tokens = []
        self.token_faults = []
        """The replies to give in place of the next tokens."""
        self._token_port = free_port()

    async def __aenter__(self):
        app = web.Application()
        app.router.add_post("/token", self._token)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._token_port).start()
        return await super().__aenter__()

    async def __aexit__(self, *raised):
        await self._runner.cleanup()
        await super().__aexit__(*raised)

    def oauth_config(self, username="sayso", **more):
        oauth = {
            "token_url": f"http://127.0.0.1:{self._token_port}/token",
            "client_id": "mailer",
            "client_secret": PASSWORD,
            "scope": self.SCOPE,
        }
        entry = self.config(username=username, oauth=oauth | more)
        del entry["password"]
        return entry

    async def auth_XOAUTH2(self, server, arguments):
        user, bearer, *rest = base64.b64decode(arguments[1]).decode().split("\x01")
        token = bearer.removeprefix("auth=Bearer ")
        if user == "user=sayso" and token in self.tokens and rest == ["", ""]:
            return AuthResult(success=True)
        text = f"535 5.7.3 Authentication unsuccessful for {token}"
        return AuthResult(success=False, handled=False, message=text)

    def _check_password(self, name, password):
        text = "550 5.7.30 Basic authentication is not supported for Client Submission."
        return AuthResult(success=False, handled=False, message=text)

    async def _token(self, request):
        form = await request.post()
        if self.token_faults:
            return self.token_faults.pop(0)
        if (form.get("client_id"), form.get("client_secret")) != ("mailer", PASSWORD):
            said = (
                f"AADSTS7000215: Invalid client secret {form.get('client_secret')}.\r\nTrace ID: 1"
            )
            error = {"error": "invalid_client", "error_description": said}
            return web.json_response(error, status=401)
        if (form.get("grant_type"), form.get("scope")) != ("client_credentials", self.SCOPE):
            return web.json_response({"error": "invalid_scope"}, status=400)
        self.tokens.append(token := secrets.token_urlsafe(1200))
        return web.json_response(
            {"token_type": "Bearer", "expires_in": 3599, "access_token": token}
        )
