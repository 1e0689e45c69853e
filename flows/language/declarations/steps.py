"""The keys of a step."""

from flows.language.catalog.keys import ERRORS
from flows.language.declarations.frontmatter import EFFECTS
from flows.language.readers.base import Example, Key, Type, table
from flows.language.readers.bodies import SCHEMA
from flows.language.readers.connectors import ACTION
from flows.language.readers.http import ACCEPT, HEADERS, MEDIA_TYPE, METHOD, PAGES, QUERY, RESPONSE_STATUS, RETRY
from flows.language.readers.plain import BOOLEAN, DURATION, LABEL, REFERENCE, SIZE, choice
from flows.language.readers.templated import MESSAGE_KEY, TEXT_TEMPLATE, VALUE, VALUE_MAP, expression, template

_CALL = ("endpoint",)
_CHECK_KEYS = table(
    Key(
        "check",
        REFERENCE,
        "The subflow that looks the write up. It gets the step's message, and `assigns.sent`.",
        required=True,
    ),
    Key("after", DURATION, "How long the far end may need to show a write that it has taken.", default="1m"),
)
ON_UNKNOWN = Type("map", lambda node, reader: reader.read_map(node, _CHECK_KEYS), keys=_CHECK_KEYS)
_ANY_CALL = ("endpoint", "action")
_TRACK = 'action: parcels.track\nwith: { id: "{{ $.parcel }}" }'
_ORDERS = 'endpoint: "{{ ctx.API }}/orders"\n'
_WAIT = 'correlation_open: "order:{{ $.id }}"\ncorrelation_deadline: 2h\n'

# These are worked out once the step's own result is in place.
LATE_KEYS = frozenset({"kv_put", "kv_value", "log", "response_status", "response_headers", "fail"})

STEP_KEYS = table(
    Key(
        "when",
        expression("boolean"),
        "If this is false the step is skipped, and the one below it runs. It is the rest of the line, not YAML.",
        Example("when: $.total > 100\n```compose\nmerge($, {review: true})\n```", '{"total": 5}', '{"total": 5}'),
    ),
    Key(
        "next",
        REFERENCE,
        "A later step, or `end`, to go to in place of the one below.",
        Example(
            "## Step: trial\nwhen: $.trial\nnext: end\n\n## Step: bill\n```compose\n{billed: true}\n```",
            given='{"trial": true}',
            gives='{"trial": true}',
        ),
    ),
    Key(
        "into",
        LABEL,
        "Keep the result in this assign, and leave the message as it is.",
        Example(
            "## Step: count\ninto: lines\n```compose\nlen($.lines)\n```\n\n"
            "## Step: report\n```compose\n{id: $.id, lines: assigns.lines}\n```",
            given='{"id": 7, "lines": ["a", "b"]}',
            gives='{"id": 7, "lines": 2}',
        ),
    ),
    Key(
        "on_error",
        choice("halt_flow", "halt_branch", "continue"),
        "What an error in this step ends. One that is swallowed is marked in the journal, and can be read as `error`.",
        Example(
            "## Step: parse\non_error: continue\n```compose\nnumber($.qty)\n```\n\n"
            "## Step: report\n```compose\n{failed: error.step}\n```",
            given='{"qty": "many"}',
            gives='{"failed": "parse"}',
        ),
        default="halt_flow",
    ),
    Key(
        "effects",
        EFFECTS,
        "Narrows the flow's effects for this step.",
        Example(f"{_ORDERS}effects: [http_egress]"),
    ),
    Key(
        "endpoint",
        template("url"),
        "Send the message, or what the step's block makes, to this address. The reply is the result. "
        "The scheme, host and port come from the text or from `ctx`; other values become one encoded segment.",
        Example(
            'endpoint: "{{ ctx.API }}/orders/{{ $.id }}"',
            given='{"id": "A/7"}',
            sends='POST https://api.example/orders/A%2F7 {"id": "A/7"}',
        ),
        effect="http_egress",
    ),
    Key(
        "method",
        METHOD,
        "The call's method. GET and HEAD send no body.",
        Example(f"{_ORDERS}method: GET", given="{}", sends="GET https://api.example/orders"),
        default="POST",
        needs=_CALL,
    ),
    Key(
        "headers",
        HEADERS,
        "The call's headers. None of the caller's is passed on unless it is named here.",
        Example(_ORDERS + "headers: { X-Request-Id: \"{{ headers['X-Request-Id'] ?? uuid() }}\" }"),
        needs=_CALL,
    ),
    Key(
        "query",
        QUERY,
        "Parameters to add to the address. A list repeats one.",
        Example(
            _ORDERS + 'method: GET\nquery: { state: open, tag: "{{ $.tags }}" }',
            given='{"tags": ["a", "b"]}',
            sends="GET https://api.example/orders?state=open&tag=a&tag=b",
        ),
        needs=_CALL,
    ),
    Key("timeout", DURATION, "How long the call may take.", Example(f"{_ORDERS}timeout: 5s"), "30s", needs=_ANY_CALL),
    Key(
        "max_size",
        SIZE,
        "The largest request and reply, in place of the flow's ceiling.",
        Example(f"{_ORDERS}max_size: 100MiB"),
        needs=_ANY_CALL,
    ),
    Key(
        "retry",
        RETRY,
        "Try again within this delivery when the failure is retryable. A count is the number of attempts, "
        "the first included. Without it an endpoint is tried once, and an action as its manifest says.",
        Example(_ORDERS + "retry: { attempts: 4, initial: 500ms }"),
        needs=_ANY_CALL,
    ),
    Key(
        "idempotency",
        choice("inherent", "keyed", "none"),
        "Whether a call whose outcome is unknown may be repeated. `keyed` sends the same `Idempotency-Key` each time. "
        "POST, PATCH and a `file` are `none` unless you say otherwise; the other methods are `inherent`.",
        Example(f"{_ORDERS}idempotency: keyed"),
        needs=(*_ANY_CALL, "file"),
    ),
    Key(
        "idempotency_key",
        template("header"),
        "The key to send, in place of one that Farend derives. It makes the call `keyed`.",
        Example(_ORDERS + 'idempotency_key: "order-{{ $.id }}"'),
        needs=_ANY_CALL,
    ),
    Key(
        "idempotency_window",
        DURATION,
        "How long the far end remembers a key, in place of the flow's `idempotency_window`.",
        Example(f"{_ORDERS}idempotency: keyed\nidempotency_window: 1h"),
        needs=_ANY_CALL,
    ),
    Key(
        "on_unknown",
        ON_UNKNOWN,
        "Settles a write in doubt without a person. After a pause the subflow `check`, which may only read, looks the "
        "write up. Null means that it never arrived, and it is sent again. Anything else is its reply.",
        Example(
            _ORDERS + "on_unknown: { check: find, after: 1m }\n\n## Subflow: find\n### Step: look\n"
            'endpoint: "{{ ctx.API }}/orders/{{ $.id }}"\nmethod: GET\naccept: [404]\n\n'
            "### Step: tell\n```compose\nresponse.status == 404 ? null : $\n```"
        ),
        needs=_ANY_CALL,
    ),
    Key(
        "errors",
        ERRORS,
        "What a status, a range such as `5xx`, a SOAP Fault's code or an action's code means at this far end. "
        "`retryable` and `fatal` both promise that the call has had no effect.",
        Example(_ORDERS + "errors: { 502: retryable, Server.Validation: fatal }"),
        needs=_ANY_CALL,
    ),
    Key(
        "accept",
        ACCEPT,
        "Statuses that count as results, beside 2xx. Later steps tell them apart by `response.status`.",
        Example(f"{_ORDERS}method: GET\naccept: [404]"),
        needs=_CALL,
    ),
    Key(
        "pages",
        PAGES,
        "Fetch every page and give one list. `link` follows addresses on the same origin, and `cursor` sends what "
        "`next` gives, until there is none. `offset` counts items and `number` pages, until a page is empty.",
        Example(_ORDERS + "method: GET\npages: { by: cursor, items: $.data, next: $.next_cursor, param: after }"),
        needs=_CALL,
    ),
    Key(
        "cache",
        choice("run", "force"),
        "`run` reuses the reply to an equal read in this delivery. `force` asks anew.",
        Example(f"{_ORDERS}method: GET\ncache: run"),
        needs=_ANY_CALL,
    ),
    Key(
        "content_type",
        MEDIA_TYPE,
        "The type of the body that the step makes or sends. It chooses how a value is written: JSON, XML, CSV, "
        "a form or multipart, in which a file is `{filename, content_type, content}`.",
        Example(
            f"{_ORDERS}content_type: application/x-www-form-urlencoded",
            given='{"id": 7, "state": "paid"}',
            sends="POST https://api.example/orders id=7&state=paid",
        ),
    ),
    Key(
        "action",
        ACTION,
        "Perform an action of a connector, with the arguments in `with`. What it gives is the result.",
        Example(_TRACK),
        excludes=("endpoint", "kv_get", "file", "content_type"),
        effect="connector",
    ),
    Key(
        "connection",
        REFERENCE,
        "The tenant's connection to use for the action, in place of the default one. "
        "With `endpoint`, a connection of the `http` connector, whose credentials are added to the call.",
        Example(f"{_TRACK}\nconnection: sandbox"),
        needs=_ANY_CALL,
    ),
    Key(
        "with",
        VALUE_MAP,
        "The arguments of an `action`; or assigns for the subflow or flow of a `call_flow` or `fork` block.",
        Example(
            'with: { name: "{{ $.customer }}" }\n```call_flow\ngreet\n```\n\n'
            "## Subflow: greet\n### Step: write\n```compose\n{to: upper(assigns.name)}\n```",
            given='{"customer": "acme"}',
            gives='{"to": "ACME"}',
        ),
    ),
    Key(
        "params",
        VALUE_MAP,
        "Values for the `xsl:param`s of an `xslt` block.",
        Example('params: { currency: "{{ query.currency }}" }\n```xslt\ninvoice.xsl\n```'),
    ),
    Key(
        "file",
        template("file"),
        "Write the message, or what the step's block makes, to this path in the tenant's folder. "
        "The file appears whole or not at all. A value is one part of the path.",
        Example('file: "outbox/{{ $.id }}.json"', given='{"id": 7}', sends='WRITE file:outbox/7.json {"id": 7}'),
        excludes=("endpoint", "kv_get"),
        effect="file_write",
    ),
    Key(
        "overwrite",
        BOOLEAN,
        "Replace a file that has other content. Without it, the step fails.",
        Example("file: stock.json\noverwrite: true"),
        default="false",
        needs=("file",),
    ),
    Key(
        "kv_get",
        TEXT_TEMPLATE,
        "The result is what the tenant's store holds under this key, or null.",
        Example("kv_get: last-sync\ninto: since"),
        excludes=_CALL,
        effect="kv_read",
    ),
    Key(
        "kv_put",
        TEXT_TEMPLATE,
        "Store the message under this key. It is kept only if the delivery succeeds with no swallowed error.",
        Example('kv_put: "order:{{ $.id }}"'),
        effect="kv_write",
    ),
    Key(
        "kv_value",
        VALUE,
        "What to store in place of the message.",
        Example('kv_put: last-sync\nkv_value: "{{ date_format(now()) }}"'),
        needs=("kv_put",),
    ),
    Key("kv_ttl", DURATION, "How long it is stored.", Example("kv_put: rates\nkv_ttl: 12h"), needs=("kv_put",)),
    Key(
        "schema",
        SCHEMA,
        "What the step's result must look like.",
        Example(_ORDERS + "schema: { type: object, required: [id] }"),
    ),
    Key(
        "coerce",
        BOOLEAN,
        "Convert text in the result to the types that `schema` declares.",
        Example("schema: { type: array, items: { type: number } }\ncoerce: true", '["1.50"]', "[1.50]"),
        default="false",
        needs=("schema",),
    ),
    Key(
        "snapshot",
        LABEL,
        "Keep the message, as the step finds it, under this name.",
        Example(f"snapshot: order\n{_ORDERS.strip()}"),
    ),
    Key(
        "restore",
        REFERENCE,
        "Make this snapshot the message again, before the step's work.",
        Example(f"## Step: send\nsnapshot: order\n{_ORDERS}\n## Step: echo\nrestore: order", '{"id": 7}', '{"id": 7}'),
    ),
    Key("response_status", RESPONSE_STATUS, "The status of the answer to the caller.", Example("response_status: 201")),
    Key(
        "response_headers",
        HEADERS,
        "Headers for the answer to the caller.",
        Example('response_headers: { Location: "/orders/{{ $.id }}" }'),
    ),
    Key(
        "correlation_open",
        MESSAGE_KEY,
        "Wait for a message that has this `correlation_key`. The wait is stored before the step's call goes out.",
        Example(_ORDERS + _WAIT.strip()),
        needs=("correlation_deadline",),
    ),
    Key(
        "correlation_deadline",
        DURATION,
        "How long the reply may take.",
        Example(_WAIT.strip()),
        needs=("correlation_open",),
    ),
    Key(
        "correlation_state",
        VALUE,
        "What to keep for the reply in place of the message.",
        Example(_WAIT + 'correlation_state: { customer: "{{ $.customer }}" }'),
        needs=("correlation_open",),
    ),
    Key(
        "correlation_on_timeout",
        REFERENCE,
        "The subflow or flow that runs once if the deadline passes, with the state as its message.",
        Example(
            _WAIT + "correlation_on_timeout: late\n\n"
            '## Subflow: late\n### Step: note\nlog: "no reply for {{ correlation.key }}"'
        ),
        needs=("correlation_open",),
    ),
    Key(
        "log", TEXT_TEMPLATE, "A line for the journal.", Example('log: "order {{ $.id }} has {{ len($.lines) }} lines"')
    ),
    Key(
        "fail",
        TEXT_TEMPLATE,
        "End the step with this error.",
        Example('when: $.currency != "EUR"\nfail: "cannot book {{ $.currency }}"'),
    ),
    Key(
        "ack",
        BOOLEAN,
        "In a Fault section: the queued message is settled, and leaves no dead letter.",
        Example(f"{_ORDERS}\n## Fault: drop\nwhen: error.status == 410\nack: true"),
        default="false",
    ),
)
