import os
import shutil

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def tool():
    """Finds a program. Without it the test is left out and listed, but in CI it fails."""

    def find(name):
        if path := shutil.which(name):
            return path
        return (pytest.fail if os.environ.get("ADAM_REQUIRE_TOOLS") else pytest.skip)(f"{name} is not installed")

    return find
