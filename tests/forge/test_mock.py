"""The mock's judge can say no."""

import httpx
import pytest

REPOSITORY = "/api/v3/repos/owner/sample"


def ask(github, method, path, body=None, **headers):
    headers["Authorization"] = f"Bearer {github.tokens['writer']}"
    return httpx.request(method, github.url + path, json=body, headers=headers)


@pytest.mark.parametrize(
    ("method", "path", "body", "complaint"),
    [
        ("GET", f"{REPOSITORY}/pulls/main/branch", None, "no such operation"),
        ("GET", f"{REPOSITORY}/issues/one", None, "not of type 'integer'"),
        ("GET", f"{REPOSITORY}/issues?limit=5", None, "unknown or missing in the query: ['limit']"),
        ("GET", f"{REPOSITORY}/issues?state=merged", None, "'merged' is not one of"),
        ("POST", f"{REPOSITORY}/pulls", {"head": "a"}, "'base' is a required property"),
        ("PATCH", f"{REPOSITORY}/pulls/1", {"draft": True}, "'draft' was unexpected"),
        ("POST", "/api/graphql", {"query": "{ viewer { nickname } }"}, "Cannot query field 'nickname'"),
        ("GET", f"{REPOSITORY}/issues/1", None, "$.title: 7 is not of type 'string'"),
    ],
)
def test_a_request_or_a_reply_that_is_not_as_described_is_a_violation(github, method, path, body, complaint):
    github.open_issue("owner", 7)

    assert ask(github, method, path, body).status_code == 400
    assert complaint in github.violations.pop()


def test_an_unchanged_reply_is_not_counted(github):
    first = ask(github, "GET", REPOSITORY)
    second = ask(github, "GET", REPOSITORY, **{"If-None-Match": first.headers["ETag"]})

    assert (first.status_code, second.status_code, github.counted) == (200, 304, 1)
