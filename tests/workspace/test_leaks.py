"""What counts as a secret in the work. A false alarm is as bad as a miss."""

import pytest

from foundry.events.spec import Base, Place
from foundry.system.masking import Masker
from foundry.workspace.leaks import Leaks

KEY = "Zq7vXk29LmPw84RtYb61NcHd"
UUID = "3f2b8c1e-9a4d-4e7b-8c21-5d6e7f8a9b0c"
HEADER = "b3BlbnNzaC1rZXktdjEAAAAABG5vbmU"
PEM = f"-----BEGIN OPENSSH PRIVATE KEY-----\n{HEADER}\n{KEY}\n-----END OPENSSH PRIVATE KEY-----"


@pytest.fixture
def scan(repo, tmp_path):
    def scan(settings, files):
        (tmp_path / ".env").write_text(f"{settings}\n")
        base = Base("main", repo.git("rev-parse", "HEAD"), None)
        leaks = Leaks(
            Place(str(repo.path), str(repo.path), "b", base), Masker.for_run({}, [tmp_path / ".env"])
        )
        repo.write(files)
        repo.git("add", "-A")
        return [str(leak) for leak in leaks.in_tree(repo.git("write-tree"))]

    return scan


HONEST = f"""\
COMPOSE_PROJECT_NAME=acme2shop
GOOGLE_CLOUD_PROJECT=acme-prod-4f8a2c
API_HOST=d3k9x2m1q8z7p4.cloudfront.invalid
SUPABASE_URL=https://x7k2p9q4m1z8w3v6.supabase.invalid
MODEL=meta-llama/Llama-3.1-405Binstruct
TOKENIZER=cl100k_base
GOOGLE_CLIENT_ID=1098-k2m9x7q4p1z8w3v6b5n0.apps.invalid
AZURE_TENANT={UUID}
AUTH_TOKEN_URL=https://login.invalid/{UUID}/token
TOKEN_ISSUER=shop.eu.invalid
WEBHOOK_URL=https://a1b2c3d4e5.tunnel.invalid/webhook
NEXT_PUBLIC_MAPS_KEY=k2m9x7q4p1z8w3v6b5n0a
STRIPE_KEY=pk_test_k2m9x7q4p1z8w3v6b5n0
SENTRY_DSN=https://9f8e7d6c5b4a39281706f5e4d3c2b1a0@o1.invalid/2
GPG_KEY=A035C8C19219BA821ECEA86B64E628F8D684696D
GIT_SHA=9f8e7d6c5b4a39281706f5e4d3c2b1a09f8e7d6c
KMS_SECRET_ARN=arn:aws:secretsmanager:eu-west-1:1:secret:shop-k2m9x7
CACHE_KEY=v2_9f8e7d6c5b
SESSION_COOKIE=shop_session
GOOGLE_APPLICATION_CREDENTIALS=keys/shop-9f8e7d6c5b4a.json
POSTGRES_PASSWORD=postgres
DATABASE_URL=postgres://shopapp:shopapp@localhost/shop
DB_USER=warehouse
DB_PASSWORD=warehouse
SA_PASSWORD=YourStrong!Passw0rd
ADMIN_PASSWORD=Password123!
MINIO_SECRET_KEY=minioadmin
JWT_SECRET=super-secret-jwt-token-with-at-least-32-characters-long
SECRET_KEY=dev-only-not-for-production
OPENAI_API_KEY=sk-xxxxxxxxxxxxxxxxxxxxxxxx
OTHER_API_KEY=sk-1234567890abcdef
THIRD_API_KEY=your-key-here
FOURTH_API_KEY=changeme
FIFTH_API_KEY=<paste the key>
SIXTH_API_KEY=op://vault/k2m9x7q4p1z8/credential
SEVENTH_API_KEY=$(cat ~/.k2m9x7q4p1z8)
AWS_SECRET_ACCESS_KEY=wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY
"""


def test_names_hosts_ids_public_keys_and_placeholders_may_be_committed(scan):
    assert scan(HONEST, {".env.example": HONEST}) == []


@pytest.mark.parametrize(
    ("setting", "line"),
    [
        (f"API_KEY={KEY}", f"call('{KEY}')"),
        (f"SECRET_KEY_BASE={UUID}", UUID),
        (f"STRIPE=sk_test_{KEY}", f"sk_test_{KEY}"),
        (f"NEXT_PUBLIC_AI=sk-{KEY}", f"sk-{KEY}"),
        (f"NOTION_TOKEN=secret_{KEY}", f"secret_{KEY}"),
        (f"MAILER={KEY}", f"MAILER={KEY}"),
        ("DB_PW=Summer2024!", "login('bob', 'Summer2024!')"),
        ("DB_PW=correct-horse-battery-staple", "correct-horse-battery-staple"),
        ("DB_PW=sunshine", 'connect(password="sunshine")'),
        ("DB_PW=sunshine", "      POSTGRES_PASSWORD: sunshine"),
        ("DB_PW=sunshine", "postgres://shop:sunshine@db"),
        ("DB=postgres://shop:sunshine@db/shop", "DB=postgres://shop:sunshine@db/shop"),
        (f"DB=Server=db;Password={KEY};", KEY),
        (f"SLACK_WEBHOOK_URL=https://hooks.invalid/{KEY}", f"https://hooks.invalid/{KEY}"),
        (f"""API_KEY='{KEY}"x'""", f'{{"key": "{KEY}\\"x"}}'),
        (PEM, KEY),
    ],
)
def test_a_secret_is_found_with_its_line(scan, setting, line):
    (found,) = scan(setting, {"a \u00e9:\tc.txt": f"first\n{line}\n"})
    assert found.startswith("a \u00e9:\tc.txt, line 2, holds a secret") and KEY not in found


@pytest.mark.parametrize(
    ("setting", "text"),
    [("DB_PW=sunshine", "weather = 'sunshine'\npassword = sunshine_meter"), (PEM, HEADER)],
)
def test_a_word_or_a_common_header_is_no_secret(scan, setting, text):
    assert scan(setting, {"a": text}) == []


def test_binary_files_names_links_and_lfs_content_are_searched(scan, repo):
    pointer = "echo version https://git-lfs.github.com/spec/v1; cksum"
    repo.git("config", "filter.lfs.clean", pointer)
    (repo.path / "link").symlink_to(f"/{KEY}")
    files = {"binary": f"\0{KEY}", f"{KEY}/x": "", "big": KEY, ".gitattributes": "big filter=lfs"}

    assert set(scan(f"API_KEY={KEY}", files)) == {
        f"{place} holds a secret (API_KEY)"
        for place in ("binary, line 1,", "the name of [masked]/x", "link, line 1,", "big")
    }


def test_every_one_of_many_files_is_searched(scan):
    files = {f"many/{number:04}": "" for number in range(1100)} | {"many/last": KEY}
    assert scan(f"API_KEY={KEY}", files) == ["many/last, line 1, holds a secret (API_KEY)"]


@pytest.mark.parametrize("base", [{"elsewhere": f"\0{KEY}"}, {KEY: ""}])
def test_what_the_base_holds_is_no_secret(scan, repo, base):
    repo.commit(base)
    assert scan(f"API_KEY={KEY}", {"new": KEY}) == []
