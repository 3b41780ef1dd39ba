import json
import random
from itertools import pairwise
from urllib.parse import quote

import pytest

from omk.system.secrets.files import SecretFiles
from omk.system.secrets.redactor import Redactor
from omk.system.secrets.stream import RedactedBytes, RedactedStream
from tests.real.programs import need
from tests.sessions.desk import sh
from tests.support.secrets import made_up, private_key, repository, unmarked

RANDOM = made_up(1, 40)
OTHER = made_up(2, 40)


@pytest.fixture
def redactor(project):
    return Redactor(files=SecretFiles(project, project), salt=lambda: b"salt")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"key:\nsk-ant-api03-{RANDOM}.", "key:\n[secret]."),
        (f"ghp_{RANDOM}", "[secret]"),
        (f"+ghp_{RANDOM}\n-sk_live_{OTHER}", "+[secret]\n-[secret]"),
        (rf'"a\nghp_{RANDOM}"', r'"a\n[secret]"'),
        (f"github_pat_{RANDOM}", "[secret]"),
        (f"xoxb-123-{RANDOM}", "[secret]"),
        (f"https://x.test/?key=AIza{RANDOM}&b=1", "https://x.test/?key=[secret]&b=1"),
        ("id AKIA" + "A1B2" * 4, "id [secret]"),
        (f"eyJ{RANDOM}.{RANDOM}.{RANDOM}", "[secret]"),
        (f"Authorization: Bearer {RANDOM}", "Authorization: Bearer [secret]"),
        (f"AWS_SECRET_ACCESS_KEY={RANDOM}", "AWS_SECRET_ACCESS_KEY=[secret]"),
        (f'"password": "{RANDOM}"', '"password": "[secret]"'),
        ("postgres://me:hunter2@db/x", "postgres://me:[secret]@db/x"),
        # An id that held the password would make it known, through PYTEST_CURRENT_TEST.
        pytest.param("x://db?password=Pq7wErt9z&a=1", "x://db?password=[secret]&a=1", id="query"),
        (
            f"https://{'9f3a61c0' * 4}@o1.ingest.sentry.io/2",
            "https://[secret]@o1.ingest.sentry.io/2",
        ),
        (f"https://{RANDOM}:x-oauth-basic@git.test/a", "https://[secret]:x-oauth-basic@git.test/a"),
        (f"https://{RANDOM}:@api.test", "https://[secret]:@api.test"),
        (
            f"https://b.test/c?sv=2022&sig={RANDOM}%3D&a=1",
            "https://b.test/c?sv=2022&sig=[secret]&a=1",
        ),
        (
            f"https://b.test/c?a=1&X-Amz-Signature={RANDOM}",
            "https://b.test/c?a=1&X-Amz-Signature=[secret]",
        ),
        ("redis://:p@ss!w0rd@db:6379", "redis://:[secret]@db:6379"),
        (
            f"https://hooks.slack.com/services/T0/B0/{RANDOM}",
            "https://hooks.slack.com/services/[secret]",
        ),
        (f"é 日本 ghp_{RANDOM} é", "é 日本 [secret] é"),
    ],
)
def test_secrets_are_known_by_their_shape(redactor, text, expected):
    redacted = redactor.text(text)
    assert unmarked(redacted) == expected
    assert Redactor().text(redacted) == redacted


@pytest.mark.parametrize(
    "text",
    [
        "risk-assessment-for-2026-budget",
        "npm_package_dependencies_list",
        "token = tokenizer.next_token_of_kind",
        "secret = hashlib_sha256_v2_digest(data)",
        "commit 0485cf0d69acb8fd9887502ea5420485cf0d69ac",
        f'"integrity": "sha512-{RANDOM}+AKIA{"A1B2" * 4}/{OTHER}=="',
        f"cache_key = '{RANDOM}'\nPUBLIC_KEY={RANDOM}\nkey: {RANDOM}\npk_live_{RANDOM}",
        "http://localhost:8080/a@b https://user:password@host postgres://app:app@db",
        "postgres://${USER}:${PASSWORD}@db f'mysql://{user}:{password}@{host}'",
        pytest.param("'&password=' + x, `?password=${pass64word}`, ?password=wrong", id="query"),
        "ssh://continuous-integration-user@host https://jane.doe2024.contractor@example.com",
        "Basic understanding of internationalization",
        'if line == "-----BEGIN RSA PRIVATE KEY-----":\n    return parse_the_key(rest)',
    ],
)
def test_ordinary_text_is_left_alone(redactor, text):
    assert redactor.text(text) == text


@pytest.mark.parametrize(
    "shown",
    [
        lambda key: key,
        lambda key: key.replace("\n", "\r\n"),
        json.dumps,
        lambda key: key.replace("\n", " "),
        lambda key: "".join(f"keys/Id.pem:{n}:{x}\n" for n, x in enumerate(key.splitlines())),
        lambda key: "".join(f"-{line}\n" for line in key.splitlines()),
        lambda key: key[:150],
        lambda key: key[key.index("\n", 150) :],
    ],
)
def test_no_line_of_a_private_key_is_left(redactor, shown):
    key = private_key(1)
    text = shown(key)
    redacted = redactor.text(text)
    assert "[secret:private-key#" in redacted and redacted.count("\n") == text.count("\n")
    assert not [line for line in key.splitlines()[1:-1] if line[:12] in redacted]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"STRIPE_KEY={RANDOM}", "STRIPE_KEY=[secret:STRIPE_KEY]"),
        (
            "export DB_PASSWORD='a b #c$1' # ours",
            "export DB_PASSWORD='[secret:DB_PASSWORD]' # ours",
        ),
        ('DB_PASS = "x\\"y-12345"\r', 'DB_PASS = "[secret:DB_PASS]"\r'),
        ("PGPASSWORD=sunshine # a word", "PGPASSWORD=[secret:PGPASSWORD] # a word"),
        ("ADMIN_PASSWORD=4711", "ADMIN_PASSWORD=[secret:ADMIN_PASSWORD]"),
        ("# OLD_TOKEN=retired-but-real", "# OLD_TOKEN=[secret:OLD_TOKEN]"),
        ("\ufeffAPP_SECRET=pässwörd-日本語-1", "\ufeffAPP_SECRET=[secret:APP_SECRET]"),
        (f"SECRET_KEY_BASE=/{RANDOM}+=", "SECRET_KEY_BASE=[secret:SECRET_KEY_BASE]"),
        ("DB_URL=mysql://app:tiger99@db/x", "DB_URL=mysql://app:[secret:DB_URL.password]@db/x"),
        ("SQL=Server=db;Password=Tr0ub4dor;", "SQL=Server=db;Password=[secret:SQL.Password];"),
        ("DB=pg://db/x?password=tiger&a=1", "DB=pg://db/x?password=[secret:DB.password]&a=1"),
        ('PG="host=db password=tiger99"', 'PG="host=db password=[secret:PG.password]"'),
        ("PASSWORD_PROD=correct-horse-staple", "PASSWORD_PROD=[secret:PASSWORD_PROD]"),
        (f"BOT=ghp_{RANDOM}", "BOT=[secret:github-token]"),
        *(
            (line, line)
            for line in (
                *("PORT=3000", "MAX_TOKENS=4096", "TOKEN_TTL=3600", "AUTH_PROVIDER=github"),
                *("API_KEY=", "API_KEY=your-api-key-here", "DB_PASSWORD=postgres", "USE_AUTH=true"),
                *("API_KEY=${OTHER}", "TLS_KEY=./certs/dev.key", "AUTH_URL=https://id.test/a1b2c3"),
                *("GIT_AUTHOR_NAME=somebody-long", f"NEXT_PUBLIC_MAPS_KEY={RANDOM}"),
                *(
                    "AUTH_STRATEGY=authentication",
                    "COLORS=*.key=0131:di=01",
                    "OPTS=--max-tokens=900",
                ),
                *("KEYBOARD_LAYOUT=us-international", f"COMMIT_SHA={RANDOM}"),
            )
        ),
    ],
)
def test_the_entries_of_an_env_file(redactor, project, line, expected):
    (project / ".env").write_text(f"{line}\nNEXT=1\n", newline="")
    assert redactor.text(f"{line}\nNEXT=1\n") == f"{expected}\nNEXT=1\n"


def test_a_value_is_found_however_it_is_escaped_or_cut(redactor, monkeypatch):
    value = f'p"a/s&s{RANDOM}'
    monkeypatch.setenv("DB_PASSWORD", value)
    for text in (json.dumps(value), quote(value, safe=""), value[:24], value[-19:] + "\n"):
        assert not any(RANDOM[at : at + 6] in redactor.text(text) for at in range(34))


def test_a_password_that_is_a_word_does_not_garble_prose(redactor, project):
    (project / ".env").write_text("DB_PASSWORD=sunshine\n")
    text = 'sunshine\nsome sunshine\n{"db_password": "sunshine"}'
    assert unmarked(redactor.text(text)) == '[secret]\nsome sunshine\n{"db_password": "[secret]"}'


@pytest.mark.parametrize("name", ["app", "my_application"])
def test_a_password_that_names_a_folder_does_not_garble_paths(redactor, project, name):
    (project / "src" / name).mkdir(parents=True)
    (project / ".env").write_text(entry := f"DB_PASSWORD={name}\n")
    listing = f"{name}\nimport {name}\n"
    assert redactor.text(listing + entry) == f"{listing}DB_PASSWORD=[secret:DB_PASSWORD]\n"


def test_an_untracked_file_that_is_named_for_secrets_counts(redactor, project):
    (project / "secrets.yml").write_text("db_password: Yx7pLq2mV9\n")
    assert redactor.text("it is Yx7pLq2mV9") == "it is [secret:db_password]"


def test_two_values_of_a_name_get_placeholders_that_last(project):
    (project / ".env").write_text(f"TOKEN={RANDOM}\n")
    (project / ".env.production").write_text(f"TOKEN={OTHER}\n")

    def placeholders(salt):
        files = SecretFiles(project, project)
        return Redactor(files=files, salt=lambda: salt).text(f"{RANDOM} {OTHER}").split()

    first, second = placeholders(b"a")
    assert first != second and first.startswith("[secret:TOKEN#")
    assert placeholders(b"a") == [first, second] != placeholders(b"b")


def test_committed_fixtures_stay_but_not_source_or_a_key_copied_in(redactor, project):
    fixture = f"{private_key(1)}ghp_{RANDOM}\n"
    shared = "SECRET_KEY=insecure-development-value\n"
    tracked = {"tests/data/key.pem": fixture, "app.py": f"ghp_{OTHER}", ".env.example": shared}
    repository(project, tracked | {".env.test": "TOKEN=only-for-the-tests\n"}, {".env": shared})
    sh(project, "git worktree add -q inner")
    (project / "tests/data/key.pem").write_text(private_key(2))
    redactor.refresh()
    for text in (fixture, shared, "TOKEN=only-for-the-tests"):
        assert redactor.text(text) == text
    assert unmarked(redactor.text(f"ghp_{OTHER}")) == "[secret]"
    assert redactor.text(private_key(2)).count("[secret:") == 7


def test_files_are_found_at_any_depth_and_when_they_change(redactor, project, home):
    (deep := project / "a/b/c/d/e").mkdir(parents=True)
    redactor.refresh()
    (deep / "prod.env").write_text(f"A_TOKEN={RANDOM}\n")
    (home / ".netrc").write_text("machine x login me password net-rc-12345\n")
    redactor.refresh()
    (deep / "prod.env").write_text(f"B_TOKEN={OTHER}\n", encoding="utf-16")
    redactor.refresh()
    text = redactor.text(f"{RANDOM} {OTHER} net-rc-12345")
    assert text == "[secret:A_TOKEN] [secret:B_TOKEN] [secret:netrc]"


def test_an_exempt_name_is_shown_even_if_it_has_a_shape(project):
    (project / ".env").write_text(text := f"TEST_KEY=sk_test_{RANDOM}\nLIVE_KEY=sk_live_{OTHER}\n")
    redactor = Redactor(files=SecretFiles(project, project), exempt=lambda: ["test_key"])
    assert redactor.text(text) == f"TEST_KEY=sk_test_{RANDOM}\nLIVE_KEY=[secret:LIVE_KEY]\n"


def test_a_stream_gives_what_the_whole_would_wherever_it_is_cut(redactor, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", password := made_up(3, 12))
    monkeypatch.setenv("API_TOKEN", OTHER)
    parts = [
        password,
        OTHER,
        f"ghp_{RANDOM}",
        private_key(1),
        "https://me:hunter22@host",
        "é plain",
    ]
    dice = random.Random(0)
    for _ in range(60):
        text = "".join(part + dice.choice(" \n") for part in dice.choices(parts, k=4))
        cuts = [0, *sorted(dice.sample(range(len(text)), 12)), None]
        stream = RedactedStream(redactor)
        given = "".join(stream.feed(text[a:b], last=b is None) for a, b in pairwise(cuts))
        secret = [password, OTHER, RANDOM, "hunter22", *private_key(1).split("\n")[1:-2]]
        assert not [
            x for x in secret for at in range(len(x) - 3) if x[at : at + 4] in unmarked(given)
        ]
        assert given.count("\n") == text.count("\n") and given.count("é plain") == text.count("é")


def test_raw_output_stays_as_it_is_unless_a_colour_hides_a_secret(redactor):
    data = b"\xff\x00\x1b[31mred\x1b[0m \xe2\x82"
    assert RedactedBytes(redactor).feed(data, last=True) == data
    split = f"\x1b[31mghp_\x1b[0m{RANDOM}\n".encode()
    assert unmarked(RedactedBytes(redactor).feed(split, last=True).decode()) == "[secret]\n"


@pytest.mark.parametrize(
    "piece",
    ["sk-", "eyJ", "key=", "key", "://a:", "Bearer ", "-----BEGIN PRIVATE KEY-----", "a", ".env"],
)
def test_a_long_run_of_near_misses_finishes(redactor, monkeypatch, piece):
    monkeypatch.setenv("API_TOKEN", "b" + "a" * 60 + "b")
    text = piece * 30_000
    redactor.refresh(mentions=text)
    assert RedactedStream(redactor).feed(text + "\n") == text + "\n"


def test_real_keys_are_hidden_and_their_public_halves_are_not(redactor, project):
    need("ssh-keygen"), need("openssl")
    sh(
        project,
        "ssh-keygen -qt ed25519 -N '' -f id_ed25519; ssh-keygen -qt rsa -b 2048 -N '' -f id_rsa",
    )
    sh(project, "openssl req -x509 -newkey rsa:2048 -nodes -keyout a.key -out a.pem -subj /CN=a")
    redactor.refresh()
    for private, public in [
        ("id_ed25519", "id_ed25519.pub"),
        ("id_rsa", "id_rsa.pub"),
        ("a.key", "a.pem"),
    ]:
        middle = (project / private).read_text().splitlines()[2:-2]
        assert unmarked(redactor.text("\n".join(middle))).split() == ["[secret]"] * len(middle)
        assert redactor.text(text := (project / public).read_text()) == text


def test_a_stream_does_not_hold_back_what_follows_a_whole_secret(redactor):
    given = RedactedStream(redactor).feed(f"ghp_{RANDOM} is set\nlistening\n")
    assert unmarked(given) == "[secret] is set\nlistening\n"
