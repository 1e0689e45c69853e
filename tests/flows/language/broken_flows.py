"""Flows with one mistake each, to be compiled beside `folder.FILES`. In each text, ‸ marks the place to blame."""

from typing import NamedTuple

from tests.flows.language.folder import HEAD, STYLESHEET


class Broken(NamedTuple):
    text: str
    line: int
    column: int
    message: str


def whole(marked, message):
    above = marked[: marked.index("‸")].split("\n")
    return Broken(marked.replace("‸", ""), len(above), len(above[-1]) + 1, message)


def top(keys, message):
    return whole(f"{HEAD}{keys}\n\n## Step: a\nlog: hello\n", message)


def step(text, message):
    return whole(f"{HEAD}\n## Step: a\n{text}\n", message)


def call(keys, message):
    return step(f'endpoint: "{{{{ ctx.API }}}}/orders"\n{keys}', message)


def block(tag, body, message, rest=""):
    return step(f"```{tag}\n{body}\n```\n{rest}", message)


CLOSED = "schema: schemas/order.json\n"
TWO_STEPS = "## Step: b\nlog: b\n## Step: c\nlog: c"
SUBFLOW = "## Subflow: sub\n### Step: inner\n"

SHAPE = [
    whole("‸tenant: acme\n## Step: a\nlog: x", "needs the key `flow`"),
    whole("flow: ‸Orders\ntenant: acme\n## Step: a\nlog: x", "lower-case letters"),
    whole(HEAD.rstrip() + "‸\n", "has no step"),
    whole(HEAD + "## Step: a\nlog: x‸\0", "control character U+0000"),
    step("log: x\n‸## Stepp: b\nlog: y", "did you mean `Step:`?"),
    step("log: x\n‸  ## Step b\nlog: y", "did you mean `Step:`?"),
    step("log: x\n‸# Fault: b\nlog: y", "expected `## Fault:`"),
    step("log: x\n‸## Notes", "prose begins with `>`"),
    step("log: x\n‸### Step: b\nlog: y", "belongs under a `## Subflow:`"),
    step("log: x\n‸# Step: b\nlog: y", "expected `## Step:`"),
    step("log: x\n## Step: ‸a\nlog: y", "already a step `a`, on line 6"),
    step("log: x\n## Step: ‸end\nlog: y", "meaning of its own"),
    step("log: x\n## Step: ‸a/b\nlog: y", "expected a name"),
    step("log: x\n## Subflow: ‸sub\n## Step: b\nlog: y", "with three #"),
    step("‸This sends the order.\nlog: x", "prose that begins with `>`"),
    step("‸```compose\n$\n\n## Step: b\n```compose\n$\n```", "never closed"),
    step("```compose\n$\n```\n‸```compose\n$\n```", "one block"),
    step("```compose\n$\n```\n‸into: x", "keys go above it"),
    top("‸```compose\n$\n```", "belongs in a step"),
    block("‸js", "return 1", "no custom code"),
    block("‸javascript", "return 1", "`javascript` block is refused"),
    block("‸python", "return 1", "`python` block is refused"),
    block("‸compse", "$", "did you mean `compose`?"),
    block("‸json", "{}", "did you mean `ntd json`?"),
    block("ntd ‸html", "<p/>", "expected `json`, `xml` or `text`"),
]

YAML = [
    step("‸url: x", "`url` is not a key of a step; did you mean `endpoint`?"),
    step("‸endpiont: x", "did you mean `endpoint`?"),
    step("log: a\n‸log: b", "also on line 7"),
    call("headers: { A: a, ‸A: b }", "is repeated"),
    step("‸log:hello", "expected a space after `log:`"),
    step("‸log:\u00a0hello", "invisible character U+00A0"),
    step("log: ‸{{ $.id }}", "needs quotes"),
    step("endpoint: ‸{{ ctx.API }}/orders", "needs quotes"),
    call("headers: { A: ‸{{ $.id }} }", "needs quotes"),
    step("log: ‸“hello”", "curly quote"),
    step("log: Order ‸#{{ $.id }} is late", "this `#` begins a comment"),
    step("log: a\n## Fault: ‸end\nlog: b", "cannot name a step"),
    step('log: ‸"hello', "quote is never closed"),
    step("log: note‸: this", "put quotes round"),
    top("mask: ‸[a, b", "bracket is never closed"),
    call("headers:\n‸\tA: b", "found a tab"),
    step("log: ‸*missing", "no anchor"),
    step("log: ‸!python/name x", "tags are not supported"),
    step("kv_put: k\nkv_value: { ‸<<: {a: 1} }", "no merge key"),
    step("kv_put: k\nkv_value: " + "[" * 63 + "‸" + "[" * 999 + "]" * 1062, "nested more than 64"),
    step("log: ‸$.id", 'write "{{ $.id }}"'),
    step('when: ‸"{{ $.ok }}"\nlog: x', "write $.ok"),
    step("when: $.a\n‸  and $.b\nlog: x", "rest of its key's line"),
]

POSITIONS = [
    step('log: "ăș😀 \\u0041\\n\\"x\\" {{ ‸uper($.a) }}"', "did you mean `upper`?"),
    step("log: 'it''s {{ ‸uper($.a) }}'", "did you mean `upper`?"),
    step("log: |\n  one\n    two {{ ‸uper($.a) }}", "did you mean `upper`?"),
    step("log: >- # folded\n  one\n  two\n\n  {{ ‸uper($.a) }}", "did you mean `upper`?"),
    step('log: "one\\\n  two\n  {{ ‸uper($.a) }}"', "did you mean `upper`?"),
    call('headers:\n> prose\n  A: "{{ ‸uper($.a) }}"', "did you mean `upper`?"),
    block("compose", '{\n  "ș": 1,\n  b: ‸uper($.a)\n}', "did you mean `upper`?"),
    step("  ```ntd text\n  one\n  {{ ‸uper($.a) }}\n  ```", "did you mean `upper`?"),
]

FRONTMATTER = [
    whole("flow: a\ntenant: b\neffects: [‸network]\n## Step: a\nlog: x", "found `network`"),
    top("mode: ‸queued", "did you mean `queue`?"),
    top("library: ‸yes", "`true` or `false`"),
    top("library: true\n‸path: /a", "has no door"),
    top("timeout: ‸30", "duration with its unit"),
    top("timeout: ‸0s", "at least 1ms"),
    top("max_size: ‸10", "size with its unit"),
    top("max_size: ‸2GiB", "hard limit"),
    top("rate_limit: ‸fast", "such as 100/s"),
    top("methods: ‸[]", "is empty"),
    top("path: ‸orders/{id}", "a path such as"),
    top("path: ‸/{id}/{id}", "is repeated"),
    top("auth: ‸github", "needs its secret"),
    top("auth: ‸{ signature: github }", "needs the key `secret`"),
    top("auth: { signature: github, secret: S, ‸header: X }", "only for `signature: hmac`"),
    top("schedule: ‸61 * * * *", "bad minute"),
    top('schedule: ‸"@daily"', "five fields"),
    top("schedule:\n  - cron: ‸*/5 * * * *", "needs quotes"),
    top("schedule: ‸every 500ms", "whole seconds"),
    top("timezone: ‸Europe/Bucarest", "did you mean `Europe/Bucharest`?"),
    top("charset: ‸klingon", "not known"),
    top("csv: { date: ‸MM/YYYY }", "a day, a month and a year"),
    top('csv: { date: ‸"DD.MM.YYYY HH:mm" }', "a time of day is written with %"),
    top("‸coerce: true", "needs `schema`"),
    top("‸dedup_window: 1d", "needs `dedup_key`"),
    top("dedup_key: ‸messageId", "the same for every message"),
    top('dedup_key: "{{ ‸uuid() }}"', "no two messages"),
    top('dedup_key: "{{ ‸assigns.id }}"', "no earlier step"),
    top("schema: ‸missing.json", "no file"),
    top("schema: ‸../secret.json", "inside the flow's folder"),
    top("schema: ‸/etc/secret.json", "inside the flow's folder"),
    top("schema: ‸{ type: objekt }", "objekt"),
    top("persist: [‸total]", "no earlier step writes"),
]

KEYS = [
    whole("flow: a\ntenant: b\n## Step: a\n‸endpoint: https://far.example", "effect `http_egress`"),
    block("compose", "‸random()", "effect `random`"),
    step("effects: [kv_read]\n‸kv_put: k", "step's own `effects`"),
    step("effects: ‸[clock]\nlog: x", "not among the frontmatter's"),
    step('endpoint: "{{ ‸ctx.APII }}/orders"', "did you mean `API`?"),
    step('endpoint: "https://{{ ‸$.host }}/orders"', "host"),
    step('log: "at {{ ‸now() }}"', "date_format"),
    call('query: { since: ‸"{{ now() }}" }', "date_format"),
    block("assign", "t = now()", "date_format", '## Step: b\nlog: "{{ ‸assigns.t }}"'),
    step('log: "{{ ‸params.id }}"', "the flow's `path`"),
    step("‸method: GET", "needs `endpoint`"),
    call("method: GET\n```‸compose\n$\n```", "sends no body"),
    call("‸cache: run", "is a write"),
    call("idempotency: none\n‸idempotency_key: k", "needs `idempotency: keyed`"),
    call("idempotency: keyed\nheaders: { ‸Idempotency-Key: k }", "sets this header itself"),
    call("headers: { ‸Host: other.example }", "belongs to the connection"),
    call("headers: { ‸content-length: 5 }", "belongs to the connection"),
    call("headers: { ‸X Site: a }", "header name"),
    call("headers: { X-A: a, ‸x-a: b }", "ignore case"),
    call("accept: [404, ‸40]", "status from 200 to 599"),
    call("retry: ‸0", "from 1 to 100"),
    call("retry: { initial: 5s, max: ‸1s }", "shorter than"),
    call("pages: ‸cursor", "need `next`"),
    call("pages: { by: offset, ‸next: $.next }", "no meaning"),
    call("max_size: ‸2GiB", "hard limit"),
    call("‸kv_get: k", "does not go with `endpoint`"),
    step("‸endpoint: https://far.example\n```condition\ntrue\n```", "makes no body"),
    step("‸into: x\n```condition\ntrue\n```", "has no result"),
    step("‸with: { a: 1 }", "`call_flow` or `fork` block"),
    step('‸correlation_open: "{{ $.id }}"', "needs `correlation_deadline`"),
    step("‸ack: true", "belongs in a `## Fault:`"),
    step("response_status: ‸99", "status from 200 to 599"),
    step("content_type: ‸json", "media type"),
]

BLOCKS = [
    block("validate", '‸$.id != null | "needed"', '`rule | "message" | syntactic`'),
    block("validate", '$.id != null | "needed" | ‸syntatic', "did you mean `syntactic`?"),
    block("validate", "$.id != null | ‸“needed” | syntactic", "curly quote"),
    block("‸compose", "", "empty"),
    block("assign", "‸assigns.x = 1", "without `assigns.`"),
    block("assign", "a = ‸assigns.b\nb = 1", "no earlier step writes the assign `b`"),
    block("‸foreach", "do: plain", "needs the key `over`"),
    block("foreach", "over: $\ndo: plain\nas: ‸ctx", "no other meaning"),
    block("split", "branches: [plain, ‸plain]", "is repeated"),
    block("xslt", "‸missing.xsl", "no file `missing.xsl`"),
    block("xslt", "‸torn.xsl", "torn.xsl:3:"),
    block("xslt", STYLESHEET.format('  ‸<xsl:template match="/"><xsl:value-of select="$x"/></xsl:template>'), "$x"),
    step("params: { ‸curency: EUR }\n```xslt\ninvoice.xsl\n```", "did you mean `currency`?"),
]

JUMPS = [
    step("next: ‸b", "no step `b`"),
    step("log: x\n## Step: b\nnext: ‸a", "only goes forward"),
    step("next: end\n## Step: ‸b\nlog: b", "no step leads to `b`"),
    step("fail: always\n## Step: ‸b\nlog: b", "no step leads to `b`"),
    block("‸route", "$.big -> c", "needs a last line `else", TWO_STEPS),
    block("route", "else -> b\n‸$.big -> c", "never tried", TWO_STEPS),
    block("route", "$.big -> b\nelse -> c", "runs on into `c`", TWO_STEPS.replace(": b", ": ‸b", 1)),
    block("route", "$.big -> b\nelse -> c", "`when` skips it", "## Step: ‸b\nwhen: $.x\nnext: end\n## Step: c\nlog: c"),
    step("‸next: end\n```route\nelse -> end\n```", "chooses the next step itself"),
]

NAMES = [
    step('log: "{{ ‸assigns.total }}"\n## Step: b\ninto: total', "no earlier step writes"),
    step("when: ‸assigns.x == 1\ninto: x", "no earlier step writes"),
    block("assign", "total = 1", "did you mean `total`?", '## Step: b\nlog: "{{ ‸assigns.totl }}"'),
    block(
        "route",
        "$.big -> b\nelse -> c",
        "no earlier step writes",
        '## Step: b\ninto: x\nnext: end\n## Step: c\nlog: "{{ ‸assigns.x }}"',
    ),
    step("restore: ‸order", "no earlier step takes"),
    block("compose", "‸item", "that a `foreach` runs"),
    step(f'into: x\n## Step: b\n```call_flow\nsub\n```\n{SUBFLOW}log: "{{{{ ‸assigns.x }}}}"', "no earlier step"),
    step(f"snapshot: s\n```fork\nsub\n```\n{SUBFLOW}restore: ‸s", "no earlier step takes"),
    block(
        "foreach",
        "over: $\ndo: sub\nconcurrency: 2",
        "no earlier step writes",
        f'## Step: b\nlog: "{{{{ ‸assigns.x }}}}"\n{SUBFLOW}into: x',
    ),
    block("call_flow", "‸subb", "did you mean `sub`?", f"{SUBFLOW}log: x"),
    block("call_flow", "sub", "cycle: sub -> sub", f"{SUBFLOW}```fork\n‸sub\n```"),
    block("call_flow", "‸main", "cycle: main -> main"),
    block("call_flow", "‸ping", "cycle: main -> ping -> pong -> ping"),
    block("call_flow", "‸greet", "give it in `with`"),
    block("include", "‸absent", "no library `absent`"),
    block("include", "‸plain", "not a library"),
    block("include", "‸faulty", "faulty.flow.md:5:7: there is no step `nowhere`"),
    block("include", "‸stamp", "effect `clock`"),
    block("include", "‸greet", "reads the assign `name`"),
    whole(f'{HEAD}{CLOSED}## Step: a\nlog: x\n## Step: b\nlog: "{{{{ ‸$.idd }}}}"', "idd"),
    step(f'{CLOSED}kv_get: k\n## Step: b\nlog: "{{{{ ‸$.idd }}}}"', "idd"),
]

TESTS = [
    call("## Test: t\nanswers: { ‸b: timeout }\nexpect_status: 200", "not a step that makes a call"),
    call("## Test: t\nanswers: { a: ‸slow }\nexpect_status: 200", "`timeout` or `refused`"),
    call("## Test: t\nexpect_sent: { a: { ‸bdy: 1 } }", "did you mean `body`?"),
    call("## Test: t\nconfig: { ‸APII: x }\nexpect_status: 200", "did you mean `API`?"),
    call("## Test: t\nnow: ‸2027-03-01T09:00:00\nexpect_status: 200", "no offset"),
    call("## Test: t\nsend_file: ‸../order.xml\nexpect_status: 200", "inside the flow's folder"),
]

BROKEN_FLOWS = [*SHAPE, *YAML, *POSITIONS, *FRONTMATTER, *KEYS, *BLOCKS, *JUMPS, *NAMES, *TESTS]
