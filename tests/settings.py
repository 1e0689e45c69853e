"""The product's settings, on a home of this process's own. TEST_DATABASE_URL names a PostgreSQL server to test on."""

import atexit
import os
import shutil
import tempfile

from farend import home

for name in [name for name in os.environ if name.startswith("FAREND_")]:
    del os.environ[name]
os.environ["FAREND_HOME"] = tempfile.mkdtemp(prefix="farend-tests-")
os.environ["DATABASE_URL"] = os.environ.get("TEST_DATABASE_URL", "")
atexit.register(shutil.rmtree, os.environ["FAREND_HOME"], ignore_errors=True)
home.create()

from farend.settings import *  # noqa: E402, F403
from farend.settings import DATABASES  # noqa: E402

# A file rather than memory, so that threads share it as they do in production.
DATABASES["default"]["TEST"] = {
    "NAME": f"farend_test_{os.getpid()}" if os.environ["DATABASE_URL"] else str(home.folder() / "test.sqlite3")
}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
