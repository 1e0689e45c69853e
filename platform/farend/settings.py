"""Settings come from the environment; docs/operating/settings.md lists them. Reading them creates nothing on disk."""

import os
import secrets
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

from farend import environment, home
from tenants import keyring

FAREND_HOME = home.folder()
FAREND_KEY_FILE = home.key_file()
FAREND_FILES = environment.read("FAREND_FILES", FAREND_HOME / "files", Path, "a folder").expanduser().absolute()
FAREND_CATALOGS = environment.read(
    "FAREND_CATALOGS", list[Path](), environment.directories, "directories, joined by colons"
)
FAREND_PUBLIC_URL = os.environ.get("FAREND_PUBLIC_URL", "").strip().rstrip("/")
FAREND_MAX_SIZE = environment.size("FAREND_MAX_SIZE", 10 * 2**20)
FAREND_HARD_LIMIT = environment.size("FAREND_HARD_LIMIT", 2**30)
FAREND_MEMORY_BUDGET = environment.size("FAREND_MEMORY_BUDGET", 256 * 2**20)
FAREND_JOURNAL_BODY_LIMIT = environment.size("FAREND_JOURNAL_BODY_LIMIT", 64 * 2**10)
FAREND_DISK_RESERVE = environment.size("FAREND_DISK_RESERVE", 0)  # By default it follows the size of the disk.
FAREND_LEASE = environment.seconds("FAREND_LEASE", 20)
FAREND_SHUTDOWN_GRACE = environment.seconds("FAREND_SHUTDOWN_GRACE", 60)
FAREND_WORKER_CONCURRENCY = environment.count("FAREND_WORKER_CONCURRENCY", 256)
FAREND_GRPC_CERT = os.environ.get("FAREND_GRPC_CERT", "").strip()
FAREND_GRPC_KEY = os.environ.get("FAREND_GRPC_KEY", "").strip()
FAREND_GRPC_CLIENT_CA = os.environ.get("FAREND_GRPC_CLIENT_CA", "").strip()
FAREND_LOG_LEVEL = environment.choice("FAREND_LOG_LEVEL", "WARNING", "DEBUG", "INFO", "ERROR")
FAREND_LOG_FORMAT = environment.choice("FAREND_LOG_FORMAT", "plain", "json")
FAREND_METRICS_TOKEN = os.environ.get("FAREND_METRICS_TOKEN", "").strip()
FAREND_ALERT_AFTER = environment.seconds("FAREND_ALERT_AFTER", 300)
FAREND_ALERT_QUEUE_AGE = environment.seconds("FAREND_ALERT_QUEUE_AGE", 900)
FAREND_ALERT_CALM = environment.seconds("FAREND_ALERT_CALM", 15)
FAREND_ALERT_DISK_PERCENT = environment.percent("FAREND_ALERT_DISK_PERCENT", 10)
FAREND_ALERT_DISK_FREE = environment.size("FAREND_ALERT_DISK_FREE", 10 * 2**30)
FAREND_TRACING = environment.switch("FAREND_TRACING", False)
FAREND_PROXIES = environment.read("FAREND_PROXIES", list[str](), environment.networks, "addresses or networks")

if FAREND_TRACING and not all(map(find_spec, ("opentelemetry", "opentelemetry.sdk", "opentelemetry.exporter"))):
    raise ImproperlyConfigured('FAREND_TRACING needs an extra: pip install ".[otel]"')
if FAREND_MAX_SIZE > FAREND_HARD_LIMIT:
    raise ImproperlyConfigured("FAREND_MAX_SIZE is above FAREND_HARD_LIMIT")
_public = urlsplit(FAREND_PUBLIC_URL)
if FAREND_PUBLIC_URL and (_public.scheme not in ("http", "https") or not _public.hostname or _public.path):
    raise ImproperlyConfigured("FAREND_PUBLIC_URL must be a scheme and a host, such as https://farend.example")

# A wheel carries templates/ and examples/ inside the package; a checkout has them at its top.
_package = Path(__file__).resolve().parent
BASE_DIR = _package.parent.parent if _package.parent.name == "platform" else _package
FAREND_EXAMPLES = BASE_DIR / "examples"

DEBUG = environment.switch("FAREND_DEBUG", False)
# Commands that need no installation sign nothing, and the others refuse to run without the keys.
SECRET_KEY = keyring.load(FAREND_KEY_FILE).signing if FAREND_KEY_FILE.exists() else secrets.token_urlsafe(48)
DATABASES = {"default": environment.database()}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "farend",
    "tenants",
    "connectors",
    "flows",
    "unfold",
    # The pages are found in urls.py, so that commands do not pay for importing them.
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django_q",
    "axes",
]
MIDDLEWARE = [
    "flows.api.routing.middleware",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "tenants.audit.middleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [BASE_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
ROOT_URLCONF = "farend.urls"
WSGI_APPLICATION = "farend.wsgi.application"

USE_I18N = False
USE_TZ = True
TIME_ZONE = "UTC"

STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True

ALLOWED_HOSTS = [_public.hostname, "localhost", "127.0.0.1", "[::1]"] if _public.hostname else ["*"]
CSRF_TRUSTED_ORIGINS = [FAREND_PUBLIC_URL] if FAREND_PUBLIC_URL else []
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _public.scheme == "https"
# Only a proxy that is trusted can say that a request came over TLS. Without one, every request would be redirected.
SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE and bool(FAREND_PROXIES)
SECURE_SSL_HOST = _public.netloc or None
SECURE_HSTS_SECONDS = 365 * 86400 if SECURE_SSL_REDIRECT else 0
SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = environment.switch("FAREND_HSTS_SUBDOMAINS", False)

AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_LOCKOUT_TEMPLATE = "admin/locked_out.html"
AXES_RESET_ON_SUCCESS = AXES_DISABLE_ACCESS_LOG = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = AXES_ENABLE_ADMIN = AXES_VERBOSE = False
LOGIN_URL = "admin:login"
LOGIN_REDIRECT_URL = "admin:index"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]

UNFOLD = {
    "SITE_TITLE": "Farend",
    "SITE_HEADER": "Farend",
    "SITE_SYMBOL": "swap_horiz",
    "SITE_URL": None,
    "DASHBOARD_CALLBACK": "flows.admin.dashboard.dashboard",
    "SIDEBAR": {"navigation": "flows.admin.sidebar.navigation"},
    "SITE_FAVICONS": [{"rel": "icon", "type": "image/svg+xml", "href": f"{STATIC_URL}farend/icon.svg"}],
}

# Neither is an installed app: they bring no models, and the API serves no pages.
REST_FRAMEWORK = {"DEFAULT_SCHEMA_CLASS": "flows.api.schema.EndpointSchema", "URL_FORMAT_OVERRIDE": None}
SPECTACULAR_SETTINGS = {
    "TITLE": "Farend",
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",
    "POSTPROCESSING_HOOKS": [],
}

Q_CLUSTER = {
    "name": "farend",
    "label": "Background jobs",
    "orm": "default",
    "workers": 1,
    "poll": 1,
    "timeout": 900,
    "retry": 960,
    "max_attempts": 3,
    "catch_up": False,
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "plain": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"},
        "json": {"class": "farend.logs.JsonFormatter"},
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": FAREND_LOG_FORMAT}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "ERROR"},
        # What it would log, with whole messages, reaches the journal or the trigger's state as an error.
        "aiormq": {"level": "CRITICAL"},
        # Only our own packages get chattier: libraries would log whole addresses, with their secrets.
        **{name: {"level": FAREND_LOG_LEVEL} for name in ("farend", "tenants", "connectors", "flows")},
    },
}
