"""The admin and its static files. Messages never come this way."""

import os

from django.core.wsgi import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "farend.settings")
application = get_wsgi_application()
