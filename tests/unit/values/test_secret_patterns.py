"""What is guessed to be a credential, and how a guess is overruled."""

import pytest

from sayso import tool
from sayso.config import config_from
from sayso.core.errors import ConfigError
from sayso.core.masking.masks import MASK, mask, scrub

COIN = "0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48"


@pytest.mark.parametrize(
    "key",
    [
        *("password_confirmation", "confirmPassword", "password2", "new_password_again"),
        *("passwords", "api_keys", "API_KEY_2", "secret_value", "refresh_tokens", "cvv"),
        *("private_key_pem", "sign_in_token", "fb_page_token", "JWTToken", "db_pass"),
    ],
)
def test_a_copy_or_another_form_of_a_credential_is_masked(key):
    assert mask({key: "s3cret"})[0] == {key: MASK}


@pytest.mark.parametrize(
    "arguments",
    [
        {"from_token": COIN, "to_token": "So11111111111111111111111111111111111111112"},
        {"token": COIN, "payment_token": "USDC"},
        {"page_token": "CAESBk", "nextToken": "abc123"},
        {"password_length": 12, "secret_name": "prod/db", "api_key_id": "k1", "token_type": "x"},
        {"secrets": ["prod/db"], "token_value": 5000, "password_check": "disabled"},
        {"pwd": "/home/kim/app", "env": {"PWD": "~/My Projects/app"}},
        {"pwd": "C:\\Users\\kim", "then": {"pwd": "."}},
        {"private_key": "~/.ssh/id_ed25519", "credentials": "/etc/gcp.json", "cookie": "./jar"},
    ],
)
def test_what_only_sounds_like_a_credential_is_shown(arguments):
    assert mask(arguments) == (arguments, [])


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(("pwd", "hunter2"), ("pwd", "/Xk9#a!2"), ("db_pwd", "/abc"), ("new_pwd", "/abc")),
        *(("password", "/a.b"), ("private_key", "/9j4AAQSkZJRgABAQ/abc"), ("cookie", "id=/a.b")),
    ],
)
def test_a_credential_that_only_looks_like_a_path_is_masked(key, value):
    assert mask({key: value})[0] == {key: MASK}


def test_a_copy_of_a_declared_secret_is_masked():
    pins = {"pin": 1234, "pin_confirmation": 1234, "new_pin": 5678}
    assert mask(pins | {"pinned": 1}, ["pin"])[0] == dict.fromkeys(pins, MASK) | {"pinned": 1}


@pytest.mark.parametrize(
    "text",
    [
        'import os\napi_key = "{}"\nrun()',
        "client = Client(api_key='{}', retries=3)",
        'API_KEY: str = "{}"',
        'const accessToken = "{}";',
        'os.environ["DB_PASSWORD"] = "{}"',
        '{{"user": "ann", "password": "{}"}}',
        'curl -d "{{\\"client_secret\\": \\"{}\\"}}" x',
        "export GITHUB_TOKEN={} && make",
        "PGPASSWORD={} psql -h db",
        "mysql --password={} shop",
        "deploy --api-key {} --now",
        "db:\n  password: {}\n  host: x",
        "[default]\naws_secret_access_key = {}\n",
        "Server=db;Password={};Database=shop",
        "https://x.example/?client_secret={}&page=2",
    ],
)
def test_a_credential_that_code_assigns_is_masked_and_the_code_stays(text):
    shown, found = mask({"script": text.format("hunter2-x9")})
    assert (shown["script"], found) == (text.format(MASK), ["hunter2-x9"])
    assert scrub(shown["script"], ()) == shown["script"]


@pytest.mark.parametrize(
    "text",
    [
        'api_key = os.environ["API_KEY"]',
        "token=get_token()",
        "connect(user=name, password=args.password)",
        'PASSWORD="$(cat file)"',
        "PASSWORD=$OTHER",
        'password = "rm -rf /"; $password',
        'token="https://evil.example/x"',
        "PWD=/srv/app make",
        "Your password: forgotten",
        "the token expired",
        f'from_token="{COIN}"',
        'sort_key = "name"',
        'echo "token=";reboot"',
        'echo "a token="|reboot>"x"',
        "-----BEGIN PRIVATE KEY-----\n/usr/local/bin/wipedisk\n/sbin/poweroff\n-----END",
        "psql --no-password production2",
        "mysqladmin --password drop prod",
        "ansible-playbook --ask-vault-password wipe-prod.yml",
        "gcloud secrets versions destroy 1 --secret=prod-db-key",
        "UPDATE users SET password=NULL WHERE token=token",
        "requirePassword=false",
    ],
)
def test_code_and_prose_about_credentials_stay(text):
    assert mask({"script": text}) == ({"script": text}, [])


@pytest.mark.parametrize("key", ["sk-proj-" + "a1" * 20, "ghp_" + "A1" * 18])
def test_a_key_with_its_makers_prefix_is_masked_anywhere(key):
    assert mask({"from_token": key, "text": f"use {key}."})[0] == {
        "from_token": MASK,
        "text": f"use {MASK}.",
    }


@pytest.mark.parametrize("value", ["%2Babc123", "-abc123", ".abc", "e1" * 600])
def test_any_key_in_a_query_is_masked(value):
    assert mask({"url": f"https://x/?token={value}&a=1"})[0] == {
        "url": f"https://x/?token={MASK}&a=1"
    }


def test_a_token_that_is_named_as_a_credential_is_never_taken_for_a_coin():
    assert mask({"access_token": COIN, "api_token": "ABCD"})[1] == [COIN, "ABCD"]


def test_a_private_key_is_masked():
    pem = "-----BEGIN PRIVATE KEY-----\n{0}\n{0}\n-----END PRIVATE KEY-----"
    assert mask({"file": pem.format("MIIEvQ+/" * 8)})[0] == {"file": pem.format(MASK)}


def test_public_overrules_a_guess_and_never_a_declaration():
    arguments = {
        "game_token": "red",
        "url": "x?token=ab1",
        "credentials": {"user": "a", "key": "b"},
    }
    public = ["game_token", "url", "user"]
    assert mask(arguments, public=public)[0] == arguments | {
        "credentials": {"user": "a", "key": MASK}
    }
    declared = mask(arguments, ["game_token", "credentials"], public)[0]
    assert (declared["game_token"], declared["credentials"]["user"]) == (MASK, MASK)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"public": ["tokne"]}, "lists 'tokne' in `public`.*Did you mean 'token'"),
        ({"public": "token", "secret": "token"}, "declared secret"),
        ({"public": True}, "`public` lists argument names"),
    ],
)
def test_a_mistake_in_a_tools_public_names_is_named(options, complaint):
    def play(token: str): ...

    with pytest.raises(ConfigError, match=complaint):
        tool(play, **options)


def test_the_config_names_public_arguments_for_every_tool_or_for_some():
    assert config_from("public: [a, b]").public_names("swap") == ("a", "b")
    by_tool = config_from("public: {'sw*': a, swap: [b], other: [c]}")
    assert by_tool.public_names("swap") == ("a", "b")
    with pytest.raises(ConfigError, match=r"public.*must be a list"):
        config_from("public: true")
