"""One tox environment for each environment of matrix/trtcompat.toml."""

from trtcompat.tox import *  # noqa: F403
