"""The HTTP session for all requests to a model server that are not part of a load."""

import os
import warnings
from collections.abc import Mapping
from urllib.parse import parse_qs

import requests
from urllib3.exceptions import InsecureRequestWarning

from rigscope.servers.http import session_for
from rigscope.servers.urls import Url
from rigscope.workloads.serving.load.tls import Trust


def open_session(address: Url, headers: Mapping[str, str], trust: Trust) -> requests.Session:
    """Like the load, it sends the headers and the URL's query, and uses no proxy."""
    session = session_for(address.origin)
    session.trust_env = False
    session.verify = trust.for_requests()
    if not trust.verifies:
        warnings.simplefilter("ignore", InsecureRequestWarning)
    session.params = parse_qs(address.query, keep_blank_values=True)
    session.headers.update({name: os.fsencode(value) for name, value in headers.items()})
    session.headers["Connection"] = "close"  # an idle connection blocks a llama-server thread
    return session
