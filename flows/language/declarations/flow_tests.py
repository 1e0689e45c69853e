"""The keys of a Test section."""

from flows.language.readers.base import Example, Key, table
from flows.language.readers.expectations import (
    ANSWERS,
    CORRELATION,
    DELIVERY,
    FORKS,
    HEADER_VALUES,
    INSTANT,
    OUTCOME,
    SENT,
)
from flows.language.readers.http import STATUS
from flows.language.readers.plain import DATA, DATA_MAP, REFERENCE, TEXT, list_of, map_of

TEST_KEYS = table(
    Key("send", DATA, "The message.", Example("send: { id: 7, total: 12.50 }"), excludes=("send_file",)),
    Key("send_file", REFERENCE, "A file beside the flow that holds the message.", Example("send_file: order.xml")),
    Key("headers", HEADER_VALUES, "The request's headers.", Example("headers: { Content-Type: text/csv }")),
    Key("query", map_of(list_of(TEXT)), "The request's query parameters.", Example("query: { dry: yes }")),
    Key("params", map_of(TEXT), "The values of the `{names}` in the flow's `path`.", Example("params: { id: A7 }")),
    Key(
        "assigns",
        DATA_MAP,
        "Assigns to start with, as a schedule or a caller gives.",
        Example("assigns: { all: true }"),
    ),
    Key("config", map_of(TEXT), "The values of `ctx`.", Example('config: { API: "https://api.example" }')),
    Key(
        "connections",
        map_of(DATA_MAP),
        "For each connector, its connection's fields, and perhaps its `base_url` and the kind of its `binding`.",
        Example("connections: { parcels: { region: eu } }"),
    ),
    Key("kv", DATA_MAP, "What the key-value store holds.", Example("kv: { last-order: 41 }")),
    Key(
        "correlation",
        CORRELATION,
        "The open correlation that the message closes, or that has timed out.",
        Example("correlation: { state: { order: S-17 } }"),
    ),
    Key("delivery", DELIVERY, "What a door adds to `delivery`.", Example("delivery: { file: prices.csv, row: 2 }")),
    Key("subflow", TEXT, "Run this subflow alone, as a fork or a timeout does.", Example("subflow: overdue")),
    Key("now", INSTANT, "What `now()` gives.", Example("now: 2027-03-01T09:00:00Z")),
    Key(
        "answers",
        ANSWERS,
        "The reply to each calling step, or a list for several calls. `timeout` and `refused` stand for failures.",
        Example("answers:\n  send: [timeout, { status: 201, body: { id: 9 } }]"),
    ),
    Key(
        "expect_sent",
        SENT,
        "What each calling step must send, or a list for several calls. `[]` says that it sends nothing.",
        Example('expect_sent:\n  send: { url: "https://api.example/orders", body: { id: 7 } }'),
    ),
    Key("expect_status", STATUS, "The status that the caller must get.", Example("expect_status: 200")),
    Key(
        "expect_headers",
        HEADER_VALUES,
        "Headers that the answer must have.",
        Example("expect_headers: { Content-Type: text/csv }"),
    ),
    Key("expect_body", DATA, "The body that the caller must get.", Example("expect_body: { id: 9 }")),
    Key("expect_outcome", OUTCOME, "The outcome that the journal must show.", Example("expect_outcome: delivered")),
    Key(
        "expect_forks",
        FORKS,
        "Every fork that must go on the queue, in order. `[]` says that none does.",
        Example("expect_forks: [{ to: notify, body: { id: 7 } }]"),
    ),
    Key(
        "expect_kv",
        DATA_MAP,
        "All that the delivery must put in the key-value store. `{}` says that it puts nothing.",
        Example("expect_kv: { last-order: 42 }"),
    ),
)
