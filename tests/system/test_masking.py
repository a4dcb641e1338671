import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foundry.system.masking import Masker

OPAQUE = "q7Zk2Lp9Xw4Rt8Vb"


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("GITHUB_TOKEN", OPAQUE, OPAQUE),
        ("PGPASSWORD", "hunter2", "hunter2"),
        ("MYSQL_PWD", "hunter2", "hunter2"),
        ("npm_config__authToken", OPAQUE, OPAQUE),
        ("AWS_SECRET_ACCESS_KEY", f"/{OPAQUE}", f"/{OPAQUE}"),
        ("DATABASE_URL", "postgres://app:p%40ssw0rd@db/app", "p@ssw0rd"),
        ("REMOTE", f"https://{OPAQUE}@example.invalid/repo", OPAQUE),
        ("FEED", f"https://example.invalid/?page=2&api_key={OPAQUE}", OPAQUE),
        ("AUTHORIZATION", f"Bearer {OPAQUE}", OPAQUE),
        ("CREDENTIALS", json.dumps({"private_key": OPAQUE}), OPAQUE),
    ],
)
def test_secret_variables_are_hidden(name, value, secret):
    assert Masker.for_run({name: value}, []).text(f"is {secret}.") == "is [masked]."


@pytest.mark.parametrize(
    "setting",
    [
        "NODE_ENV=development",
        "PORT=3000",
        "PWD=/home/dev/project",
        "SSH_AUTH_SOCK=/tmp/ssh-agent/agent.1234",
        "GOOGLE_APPLICATION_CREDENTIALS=/etc/keys/service.json",
        "GIT_AUTHOR_NAME=Test Author",
        "MAX_TOKENS=1000000",
        "USE_TOKEN=true",
        "POSTGRES_PASSWORD=postgres",
        "DB_NAME=myapp_development",
        "API_URL=http://localhost:3000/api/v1",
        "TOKEN_URL=https://example.invalid/oauth/token",
    ],
)
def test_ordinary_settings_are_left_alone(setting, tmp_path):
    (tmp_path / ".env").write_text(f"# Settings for local development\n{setting}\n")
    text = (tmp_path / ".env").read_text()
    assert Masker.for_run(dict([setting.split("=")]), [tmp_path / ".env"]).text(text) == text


@pytest.mark.parametrize(
    ("content", "secret"),
    [
        ("\ufeffPASSWORD=hunter2\r\nPORT=1\r\n", "hunter2"),
        ("export PASSWORD='two words' # note\n", "two words"),
        ('PASSWORD="say \\"when\\""\n', 'say "when"'),
        (f"EMPTY=\nANYTHING={OPAQUE} # note\n", OPAQUE),
        (f'KEY="-----BEGIN KEY-----\\n{OPAQUE}\\n-----END KEY-----"\n', OPAQUE),
        (f"-----BEGIN KEY-----\r\n{OPAQUE}\r\n-----END KEY-----\r\n", OPAQUE),
        (f"-----BEGIN KEY-----\n{OPAQUE}==\n-----END KEY-----\n", f"{OPAQUE}=="),
        (json.dumps({"db": [{"password": "h\u00fcnter2"}]}), "h\u00fcnter2"),
        ("db:\n  password: hunter2\n", "hunter2"),
        (f"//example.invalid/:_authToken={OPAQUE}\n", OPAQUE),
        ("machine example.invalid login dev password hunter2\n", "hunter2"),
    ],
)
def test_secrets_in_copied_files_are_hidden_also_as_json(content, secret, tmp_path):
    (tmp_path / "file").write_bytes(content.encode())
    for copied in (tmp_path / "file", tmp_path):
        masker = Masker.for_run({}, [copied])
        assert masker.text(secret) == "[masked]"
        assert masker.text(json.dumps(secret)) == '"[masked]"'


def test_big_binary_and_missing_files_are_skipped(tmp_path):
    (tmp_path / "big").write_text(f"{OPAQUE}\n" * 100_000)
    (tmp_path / "binary").write_text(f"\0\n{OPAQUE}\n")
    assert Masker.for_run({}, [tmp_path, tmp_path / "missing"]).text(OPAQUE) == OPAQUE


def test_overlapping_secrets_become_one_mask():
    assert Masker(["abcd", "cdef", "bc"]).text("-abcdef-\udc80") == "-[masked]-\udc80"


@given(st.lists(st.text("xy", min_size=1, max_size=5), max_size=3), st.lists(st.text("xyz", max_size=6)))
def test_a_stream_is_masked_the_same_wherever_it_is_cut(secrets, chunks):
    masker = Masker(secrets)
    stream = masker.stream()
    masked = (b"".join(stream.feed(chunk.encode()) for chunk in chunks) + stream.flush()).decode()
    assert masked == masker.text("".join(chunks))
    assert not any(secret in masked for secret in secrets)
