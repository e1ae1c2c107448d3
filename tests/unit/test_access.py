"""The access rule, called directly: none of these addresses is ever contacted."""

import pytest

from rigscope_exporter.web.access import AccessRule

LOCAL = {"Host": "127.0.0.1:24835"}
IN_COMPOSE = AccessRule(published_address="127.0.0.1")
WITH_TOKEN = AccessRule(token="sesame")


@pytest.mark.parametrize(
    ("rule", "peer", "headers", "status"),
    [
        (AccessRule(), "127.0.0.1", LOCAL, None),
        (AccessRule(), "::1", {"Host": "[::1]:24835"}, None),
        (AccessRule(), "::ffff:127.0.0.1", {"Host": "LOCALHOST:1"}, None),
        (AccessRule(), "127.0.0.1", LOCAL | {"Sec-Fetch-Site": "none"}, None),
        (AccessRule(), "172.18.0.1", LOCAL, 403),
        (AccessRule(), "", LOCAL, 403),
        (AccessRule(), "127.0.0.1", LOCAL | {"Origin": "null"}, 403),
        (AccessRule(), "127.0.0.1", LOCAL | {"Sec-Fetch-Site": "cross-site"}, 403),
        (AccessRule(), "127.0.0.1", LOCAL | {"X-Forwarded-For": "198.51.100.7"}, 403),
        (AccessRule(), "127.0.0.1", {"Host": "localhost.example.com"}, 403),
        (AccessRule(), "127.0.0.1", {"Host": "[oops"}, 403),
        (IN_COMPOSE, "172.18.0.1", LOCAL, None),
        (IN_COMPOSE, "172.18.0.5", {"Host": "exporter:24835"}, None),
        (IN_COMPOSE, "172.18.0.1", {"Host": "example.com"}, 403),
        (IN_COMPOSE, "8.8.8.8", LOCAL, 403),
        (AccessRule(published_address="0.0.0.0"), "172.18.0.1", LOCAL, 403),
        (WITH_TOKEN, "127.0.0.1", LOCAL, 401),
        (WITH_TOKEN, "127.0.0.1", {"Authorization": "Bearer sésame"}, 401),
        (WITH_TOKEN, "127.0.0.1", {"Authorization": "Basic sesame"}, 401),
        (WITH_TOKEN, "198.51.100.7", {"Host": "a.example", "authorization": "bearer sesame"}, None),
    ],
)
def test_who_may_use_the_runs_api(rule, peer, headers, status):
    refusal = rule.check(peer, headers)

    assert (refusal and refusal.status) == status
