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
        ("DB_PW", "hunter2", "hunter2"),
        ("STRIPE_SK", OPAQUE, OPAQUE),
        ("SERVICE_JWT", OPAQUE, OPAQUE),
        ("DB", "Server=db;User Id=sa;Password=two w#rds;Encrypt=true", "two w#rds"),
        ("DB", "Driver={SQL Server};PWD={semi;colon}", "semi;colon"),
        ("DB", "host=db password=hunter2 dbname=shop", "hunter2"),
        ("CACHE", "cache:6380,password=hunter2,ssl=True", "hunter2"),
        ("STORAGE", f"AccountName=shop;AccountKey={OPAQUE}/+==;EndpointSuffix=invalid", f"{OPAQUE}/+=="),
        ("BUS", f"Endpoint=sb://example.invalid/;SharedAccessKey={OPAQUE}=", f"{OPAQUE}="),
        ("JAVA_OPTS", "-Xmx1g -Ddb.password=hunter2 -ea", "hunter2"),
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
        "API_KEY=your-key-here",
        "API_KEY=${OTHER_KEY}",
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


@pytest.mark.parametrize(
    "content",
    [
        "# padding\n" * 20_000 + f"API_KEY={OPAQUE}",
        json.dumps({"rows": ["row"] * 20_000, "db": {"password": OPAQUE}}, separators=(",", ":")),
        "# padding\n" * 20_000 + f"-----BEGIN PRIVATE KEY-----\n{OPAQUE}\n-----END PRIVATE KEY-----\n",
    ],
    ids=["lines", "json", "pem"],
)
def test_secrets_in_a_large_file_are_hidden(content, tmp_path):
    (tmp_path / "settings").write_text(content)
    assert Masker.for_run({}, [tmp_path]).text(OPAQUE) == "[masked]"


@pytest.mark.parametrize(
    ("shortened", "masked"),
    [
        ("assert 'q7Zk2L...t8Vb' == ''", "assert '[masked]...[masked]' == ''"),
        ("'q7Zk2[6 chars]Rt8Vb' != ''", "'[masked][6 chars][masked]' != ''"),
        ("expected 'q7Zk2Lp\u2026' to be", "expected '[masked]\u2026' to be"),
        ("q7Z...8Vb q7Zk2 t8Vb .... ok", "q7Z...8Vb q7Zk2 t8Vb .... ok"),
    ],
)
def test_the_halves_of_a_shortened_secret_are_hidden_wherever_the_stream_is_cut(shortened, masked):
    data = shortened.encode()
    for chunks in [*((data[:at], data[at:]) for at in range(len(data))), [bytes([byte]) for byte in data]]:
        stream = Masker([OPAQUE]).stream()
        assert (b"".join(map(stream.feed, chunks)) + stream.flush()).decode() == masked


@given(
    st.lists(st.sampled_from(["xyzw", "wzyx", "x", "yx", ".", "...", "[1 chars]", " " * 20])),
    st.integers(1, 9),
)
def test_halves_are_masked_the_same_in_chunks_of_any_size(pieces, size):
    masker, data = Masker(["xyzwxyzwyxwzyx", "wzyx.xyzw.xyzw", "yxx"]), "".join(pieces).encode()
    stream = masker.stream()
    masked = b"".join(stream.feed(data[at : at + size]) for at in range(0, len(data), size)) + stream.flush()
    assert masked.decode() == masker.text(data.decode())


def test_bulk_data_binary_and_missing_files_are_skipped(tmp_path):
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
