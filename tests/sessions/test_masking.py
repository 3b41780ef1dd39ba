import json

import pytest

from omk.sessions.masking import mask_key_shapes

# Put together here, so that no scanner takes this file for a leak.
RANDOM = "a1B2c3D4" * 5


def masked(text):
    line, count = mask_key_shapes(json.dumps({"text": text}).encode())
    return json.loads(line)["text"], count


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"key:\nsk-ant-api03-{RANDOM}.", "key:\n[masked]."),
        (f"ghp_{RANDOM}", "[masked]"),
        (f"github_pat_{RANDOM}", "[masked]"),
        (f"xoxb-123-{RANDOM}", "[masked]"),
        (f"AIza{RANDOM}", "[masked]"),
        ("id AKIA" + "A1B2" * 4, "id [masked]"),
        (f"eyJ{RANDOM}.{RANDOM}.{RANDOM}", "[masked]"),
        (f"Authorization: Bearer {RANDOM}", "Authorization: Bearer [masked]"),
        (f"AWS_SECRET_ACCESS_KEY={RANDOM}", "AWS_SECRET_ACCESS_KEY=[masked]"),
        (f'"password": "{RANDOM}"', '"password": "[masked]"'),
        ("postgres://me:hunter2@db/x", "postgres://me:[masked]@db/x"),
        (
            "a\n-----BEGIN RSA PRIVATE KEY-----\nxx\n-----END RSA PRIVATE KEY-----\nb",
            "a\n[masked]\nb",
        ),
        ("-----BEGIN PRIVATE KEY-----\ncut off", "[masked]"),
    ],
)
def test_credentials_are_masked(text, expected):
    assert masked(text) == (expected, 1)


@pytest.mark.parametrize(
    "text",
    [
        "risk-assessment-for-2026-budget",
        "npm_package_dependencies_list",
        "token = tokenizer.next_token_of_kind",
        "commit 0485cf0d69acb8fd9887502ea5420485cf0d69ac",
        "http://localhost:8080/a@b",
        "Basic understanding of internationalization",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert masked(text) == (text, 0)


@pytest.mark.parametrize("piece", ["sk-", "eyJ", "key=", "://a:", "Bearer ", "-----BEGIN "])
def test_a_long_run_of_near_misses_finishes(piece):
    assert masked(piece * 50_000)[1] == 0
