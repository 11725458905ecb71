"""An OpenID Connect provider on loopback. It checks the client, the redirect and PKCE."""

import base64
import hashlib
import secrets
import time
from urllib.parse import urlencode

from aiohttp import web
from joserfc import jwt
from joserfc.jwk import KeySet, RSAKey

from tests.support.servers import free_port

CLIENT_ID, CLIENT_SECRET = "sayso", "s3cret"
_KEY = RSAKey.generate_key(2048, {"kid": "one"})


class OidcServer:
    """Set `redirect_uri` before use. `claims` and `key` change the next ID tokens."""

    def __init__(self, email="ana@example.com"):
        self._port = free_port()
        # To a browser this is another site than 127.0.0.1, so SameSite is really tested.
        self.issuer = f"http://localhost:{self._port}"
        self.named_issuer = self.issuer
        """What its metadata and tokens call it. An alias of a tenant gives the tenant's own URL."""
        self.options = {
            "issuer": self.issuer,
            "client_id": CLIENT_ID,
            "client_secret": CLIENT_SECRET,
            "label": "Example ID",
        }
        self.redirect_uri = None
        self.claims = {"email": email, "email_verified": True}
        self.userinfo = {}
        self.key = _KEY
        self.scopes = ["openid", "email", "profile"]
        """It refuses any other. With `groups` among them, it sends that claim only if asked."""
        self._codes, self._access = {}, {}

    async def __aenter__(self):
        app = web.Application()
        app.router.add_get("/.well-known/openid-configuration", self._metadata)
        app.router.add_get("/keys", self._keys)
        app.router.add_route("*", "/authorize", self._authorize)
        app.router.add_post("/token", self._token)
        app.router.add_get("/userinfo", self._userinfo)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port).start()
        return self

    async def __aexit__(self, *exception):
        await self._runner.cleanup()

    async def _metadata(self, request):
        return web.json_response(
            {
                "issuer": self.named_issuer,
                "authorization_endpoint": f"{self.issuer}/authorize",
                "token_endpoint": f"{self.issuer}/token",
                "userinfo_endpoint": f"{self.issuer}/userinfo",
                "jwks_uri": f"{self.issuer}/keys",
                "scopes_supported": self.scopes,
                "response_types_supported": ["code"],
                "subject_types_supported": ["public"],
                "id_token_signing_alg_values_supported": ["RS256"],
            }
        )

    async def _keys(self, request):
        return web.json_response(KeySet([_KEY]).as_dict(private=False))

    async def _authorize(self, request):
        asked = request.query
        wanted = {
            "client_id": CLIENT_ID,
            "redirect_uri": self.redirect_uri,
            "response_type": "code",
            "code_challenge_method": "S256",
        }
        sound = all(asked.get(name) == value for name, value in wanted.items())
        if not sound or not {"openid", "email"} <= set(asked["scope"].split()) <= {*self.scopes}:
            raise web.HTTPBadRequest(text="invalid_request")
        if request.method == "GET":
            form = "<form method=post><button>Allow</button></form>"
            return web.Response(text=form, content_type="text/html")
        self._codes[code := secrets.token_urlsafe()] = asked
        answer = urlencode({"code": code, "state": asked["state"]})
        raise web.HTTPSeeOther(f"{self.redirect_uri}?{answer}")

    async def _token(self, request):
        form = await request.post()
        basic = base64.b64encode(f"{CLIENT_ID}:{CLIENT_SECRET}".encode()).decode()
        if request.headers.get("authorization") != f"Basic {basic}":
            return web.json_response({"error": "invalid_client"}, status=401)
        asked = self._codes.pop(form.get("code"), None)
        proof = hashlib.sha256(form.get("code_verifier", "").encode()).digest()
        if (
            asked is None
            or form.get("grant_type") != "authorization_code"
            or form.get("redirect_uri") != self.redirect_uri
            or base64.urlsafe_b64encode(proof).rstrip(b"=").decode() != asked["code_challenge"]
        ):
            return web.json_response({"error": "invalid_grant"}, status=400)
        now = int(time.time())
        claims = {"iss": self.named_issuer, "sub": "1", "aud": CLIENT_ID, "iat": now}
        claims |= {"exp": now + 300, "nonce": asked["nonce"], **self.claims}
        userinfo = {"sub": claims["sub"], **self.userinfo}
        if "groups" in self.scopes and "groups" not in asked["scope"].split():
            claims.pop("groups", None)
            userinfo.pop("groups", None)
        self._access[access := secrets.token_urlsafe()] = userinfo
        id_token = jwt.encode({"alg": "RS256", "kid": "one"}, claims, self.key)
        return web.json_response(
            {"access_token": access, "token_type": "Bearer", "id_token": id_token}
        )

    async def _userinfo(self, request):
        access = request.headers.get("authorization", "").removeprefix("Bearer ")
        if access not in self._access:
            raise web.HTTPUnauthorized
        return web.json_response(self._access[access])
