"""With this folder on its path, a child process sees the stand-in host's filesystems."""
# ruff: noqa: INP001 - Python imports it by this name

import os

from tests.rig import fakehost

os.statvfs = fakehost.statvfs
