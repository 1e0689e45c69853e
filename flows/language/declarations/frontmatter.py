"""The keys at the top of a flow file."""

from flows.language.grpc import GRPC_KEYS, PACKAGE, PROTO, PROTO_NAME
from flows.language.readers.base import Example, Key, table
from flows.language.readers.bodies import CHARSET, CSV, NAMESPACES, SCHEMA
from flows.language.readers.connectors import REQUIRES, TRIGGER
from flows.language.readers.doors import AUTH, PATH, RATE, SCHEDULES, TIMEZONE
from flows.language.readers.files import FILES
from flows.language.readers.http import METHOD
from flows.language.readers.plain import (
    BOOLEAN,
    CONFIG_NAME,
    DURATION,
    LABEL,
    REFERENCE,
    SIZE,
    SLUG,
    TEXT,
    choice,
    integer,
    list_of,
    with_node,
)
from flows.language.readers.soap import SOAP
from flows.language.readers.templated import ARRIVAL_KEY, ORDER_KEY, VALUE_MAP
from flows.message.formats import FORMATS

EFFECTS = list_of(choice("http_egress", "connector", "file_write", "kv_read", "kv_write", "clock", "random"))

# A library has no door, so these would do nothing in one.
DOOR_KEYS = (
    "methods",
    "path",
    "auth",
    "soap",
    "files",
    "schedule",
    "trigger",
    "rate_limit",
    "dedup_key",
    "correlation_key",
    *GRPC_KEYS,
)
_GRPC = Example("grpc_proto: stock.proto\ngrpc_package: shop.v1\ngrpc_service: Stock\ngrpc_method: Reserve")

FRONTMATTER_KEYS = table(
    Key("flow", SLUG, "The flow's name, which is also part of its address.", Example("flow: orders"), required=True),
    Key("tenant", SLUG, "The tenant that it belongs to.", Example("tenant: acme"), required=True),
    Key("description", TEXT, "What it is for.", Example("description: Sends the shop's orders to the warehouse.")),
    Key(
        "library",
        BOOLEAN,
        "A library has no door. Other flows include or call it, and provide the assigns that it reads.",
        Example("library: true"),
        default="false",
    ),
    Key(
        "effects",
        EFFECTS,
        "All that the flow may do to the world. A step that needs another effect is refused.",
        Example("effects: [http_egress, kv_read]"),
    ),
    Key(
        "config",
        list_of(with_node(CONFIG_NAME)),
        "Values that the tenant must have. Expressions read them as `ctx.NAME`.",
        Example("config: [ERP_URL, ERP_TOKEN]"),
    ),
    Key(
        "requires",
        REQUIRES,
        "The least version of a connector or a package of filters. The newest of that major version is pinned; "
        "without this, the newest of all.",
        Example('requires: { parcels: "1.2" }'),
    ),
    Key(
        "mode",
        choice("sync", "queue"),
        "`sync` answers with the result. `queue` answers 202 once the message is stored, and delivers it later.",
        Example("mode: queue"),
        default="sync",
    ),
    Key("methods", list_of(METHOD), "The HTTP methods that it takes.", Example("methods: [PUT, POST]"), default="POST"),
    Key(
        "path",
        PATH,
        "What follows `/in/TENANT/FLOW`. Each `{name}` is one segment, read as `params.name`.",
        Example("path: /orders/{id}"),
    ),
    Key(
        "auth",
        AUTH,
        "What a caller must show: a key of the tenant, nothing, or a signature of the body. "
        "`wsse` also takes the key from a SOAP UsernameToken.",
        Example("config: [HOOK_SECRET]\nauth: { signature: github, secret: HOOK_SECRET }"),
        default="key",
    ),
    Key(
        "soap",
        SOAP,
        "Also answer SOAP 1.1 and 1.2 at `/soap/TENANT/FLOW`, and serve a WSDL there.",
        Example('soap: { operation: PlaceOrder, namespace: "urn:example:orders" }'),
    ),
    Key(
        "files",
        FILES,
        "A directory to take files from. Each file, or each of its rows, becomes a queued message.",
        Example('files: { dir: inbox, pattern: "*.csv", each: row }'),
    ),
    Key(
        "grpc_proto",
        PROTO,
        "Also answer a method of this proto on the gRPC port. The four `grpc_` keys go together.",
        _GRPC,
    ),
    Key("grpc_package", PACKAGE, 'The package of the service, or `""` if the proto has none.', _GRPC),
    Key("grpc_service", PROTO_NAME, "The service, without its package.", _GRPC),
    Key("grpc_method", PROTO_NAME, "The method. No other flow of the tenant may have it.", _GRPC),
    Key(
        "trigger",
        TRIGGER,
        "Take the events of a connector's trigger. Each is checked, deduplicated and bound as its manifest says.",
        Example("trigger: parcels.moved"),
        excludes=("schedule", "files", "soap", "grpc_proto"),
    ),
    Key(
        "connection",
        REFERENCE,
        "The tenant's connection to use for the trigger, in place of the default one.",
        Example("trigger: parcels.moved\nconnection: sandbox"),
        needs=("trigger",),
    ),
    Key(
        "with",
        VALUE_MAP,
        "The input of a poll or a subscription. Its templates can read only `ctx`.",
        Example("trigger: parcels.changed\nwith: { state: arrived }"),
        needs=("trigger",),
    ),
    Key(
        "every",
        DURATION,
        "How often a polling trigger asks, in place of what its manifest says.",
        Example("trigger: parcels.changed\nevery: 5m"),
        needs=("trigger",),
    ),
    Key(
        "schedule",
        SCHEDULES,
        "When the flow starts on its own: a cron line (a sixth field puts seconds first), `every 30s`, or a list.",
        Example('schedule:\n  - { cron: "0 6 * * 1-5", assigns: { scope: changes } }\n  - every 12h'),
    ),
    Key(
        "timezone",
        TIMEZONE,
        "The zone of schedules, and of the date that an instant falls on.",
        Example("timezone: Europe/Bucharest"),
        default="UTC",
    ),
    Key("max_size", SIZE, "The largest message, in place of the installation's ceiling.", Example("max_size: 50MiB")),
    Key(
        "timeout",
        DURATION,
        "How long one delivery may take. Without it, 60s for a sync delivery and 1h for a queued one.",
        Example("timeout: 2m"),
    ),
    Key("rate_limit", RATE, "How many requests each process admits; the rest get 429.", Example("rate_limit: 100/s")),
    Key(
        "format",
        choice(*(format.name for format in FORMATS.values() if format.is_nameable)),
        "How to read a body whose content type does not say. `text` and `bytes` hold whatever it says.",
        Example("format: csv"),
    ),
    Key(
        "charset",
        CHARSET,
        "The charset of a body that names none, unless it is JSON in UTF-8.",
        Example("charset: windows-1252"),
    ),
    Key(
        "csv",
        CSV,
        "What cannot be told from a table itself.",
        Example('csv: { columns: [sku, price], decimal: ",", date: DD.MM.YYYY }'),
    ),
    Key(
        "namespaces",
        NAMESPACES,
        "The prefixes that `xpath()` knows.",
        Example('namespaces: { inv: "urn:example:invoice" }'),
    ),
    Key(
        "schema",
        SCHEMA,
        "What a message must look like, or it gets 400. Paths into `$` are checked against it at publication.",
        Example("schema:\n  type: object\n  required: [id]\n  properties: { id: { type: string } }"),
    ),
    Key(
        "response_schema",
        SCHEMA,
        "What the last message must look like, or the delivery fails.",
        Example("response_schema: { type: object, required: [id] }"),
    ),
    Key(
        "coerce",
        BOOLEAN,
        "Convert text to the types that `schema` declares. A conversion that would lose anything is refused.",
        Example(
            "schema: { type: object, properties: { qty: { type: integer } } }\ncoerce: true",
            given='{"qty": "12"}',
            gives='{"qty": 12}',
        ),
        default="false",
        needs=("schema",),
    ),
    Key(
        "dedup_key",
        ARRIVAL_KEY,
        "Messages with an equal key are one message: it is delivered once, and each gets the same answer.",
        Example('dedup_key: "{{ $.order_id }}"'),
    ),
    Key(
        "dedup_window",
        DURATION,
        "How long a key is remembered.",
        Example("dedup_key: \"{{ headers['Idempotency-Key'] }}\"\ndedup_window: 30d"),
        default="7d",
        needs=("dedup_key", "trigger"),
    ),
    Key(
        "idempotency_window",
        DURATION,
        "How long far ends remember an idempotency key. A `keyed` write that is still in doubt after that is parked.",
        Example("idempotency_window: 7d"),
        default="24h",
    ),
    Key(
        "correlation_key",
        ARRIVAL_KEY,
        "A message closes the correlation that has this key, and reads its state as `correlation.state`.",
        Example('correlation_key: "order:{{ $.order_id }}"'),
    ),
    Key(
        "queue_max_attempts",
        integer(1, 10_000),
        "How often a queued message is tried before it becomes a dead letter.",
        Example("mode: queue\nqueue_max_attempts: 5"),
        default="36",
    ),
    Key(
        "queue_backoff",
        DURATION,
        "The wait after the first failed attempt. It grows with each, to an hour at most.",
        Example("mode: queue\nqueue_backoff: 10s"),
        default="1s",
    ),
    Key(
        "queue_order_key",
        ORDER_KEY,
        "Queued messages with an equal key run one at a time, in the order in which they came.",
        Example('mode: queue\nqueue_order_key: "{{ $.account }}"'),
    ),
    Key(
        "queue_concurrency",
        integer(1, 10_000),
        "The most queued messages of this flow that run at once.",
        Example("mode: queue\nqueue_concurrency: 4"),
    ),
    Key(
        "log_level",
        choice("minimal", "normal", "debug"),
        "What the journal keeps: `minimal` no bodies, `debug` also the message and assigns after each step.",
        Example("log_level: minimal"),
        default="normal",
    ),
    Key(
        "mask",
        list_of(LABEL),
        "Fields whose values the journal hides, beside the common names of secrets.",
        Example("mask: [email, iban]"),
    ),
    Key(
        "persist",
        list_of(REFERENCE),
        "Assigns that the journal records.",
        Example("persist: [total]\n\n## Step: add-up\n```assign\ntotal = sum($.amounts)\n```"),
    ),
)
