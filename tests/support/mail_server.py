"""A loopback mail server that insists on TLS and a password, as a submission server does."""

import asyncio
import email.policy
import ipaddress
import re
import ssl
from collections import defaultdict
from datetime import UTC, datetime, timedelta

from aiosmtpd.smtp import SMTP, AuthResult
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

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


class MailServer:
    """`security` is what the server offers: starttls, tls or none."""

    def __init__(self, folder, security="starttls"):
        self.mails = []
        self.faults = defaultdict(list)
        """By person, the replies with which to refuse their next mails."""
        self.echoes = False
        """Refuse each mail, quoting its link as a spam filter would."""
        self._folder, self._security = folder, security

    async def __aenter__(self):
        context = self._tls()
        starts = self._security == "starttls"

        def session():
            return SMTP(
                self,
                hostname="mail.test",
                tls_context=context if starts else None,
                require_starttls=starts,
                auth_require_tls=starts,
                authenticator=lambda *args: AuthResult(
                    success=tuple(args[-1]) == (b"sayso", PASSWORD.encode()), handled=False
                ),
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

    async def to(self, name, subject=""):
        """Wait for a mail to this person whose subject holds `subject`."""
        found = await eventually(
            lambda: [mail for mail in self.mails if mail.to == name and subject in mail.subject]
        )
        return found[0]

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
        self.mails.append(Mail(envelope))
        return "250 OK"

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
