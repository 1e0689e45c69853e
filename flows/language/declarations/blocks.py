"""The blocks that a step may hold."""

from flows.language.readers import blocks
from flows.language.readers.base import Example
from flows.language.readers.blocks import BlockType

CODE_TAGS = frozenset({"js", "javascript", "python", "py", "ts", "typescript", "groovy", "java", "sh", "bash", "lua"})

_BLOCKS = (
    BlockType(
        "validate",
        blocks.read_validate,
        'Lines of `rule | "message" | syntactic` or `semantic`. Every rule is tried, and every failure reported. '
        "One that cannot be worked out has failed. The status is 400 if a syntactic rule failed, otherwise 422.",
        Example(
            '```validate\n$.id != null | "an id is required"      | syntactic\n'
            '$.qty > 0    | "a quantity is positive" | semantic\n```',
            given='{"id": 7, "qty": 2}',
            gives='{"id": 7, "qty": 2}',
        ),
    ),
    BlockType(
        "condition",
        blocks.read_condition,
        "One expression. If it is false the branch ends quietly; in the main sequence, the message is filtered (204).",
        Example('```condition\n$.state == "paid"\n```', given='{"state": "paid"}', gives='{"state": "paid"}'),
    ),
    BlockType(
        "route",
        blocks.read_route,
        "Lines of `expression -> step`, and last `else -> step`. The first that holds is taken. A target is a later "
        "step or `end`. The steps of one target may not run on into another without a `next`.",
        Example(
            "## Step: sort\n```route\n$.total > 1000 -> large\nelse -> small\n```\n\n"
            '## Step: large\nnext: end\n```compose\n{desk: "accounts"}\n```\n\n'
            '## Step: small\n```compose\n{desk: "web"}\n```',
            given='{"total": 2500}',
            gives='{"desk": "accounts"}',
        ),
    ),
    BlockType(
        "compose",
        blocks.read_compose,
        "One expression, whose value is the result.",
        Example(
            "```compose\n{ sku: upper($.sku), total: $.price * $.qty }\n```",
            given='{"sku": "a-1", "price": 12.50, "qty": 2}',
            gives='{"sku": "A-1", "total": 25.00}',
        ),
        makes=True,
        result=True,
    ),
    BlockType(
        "ntd",
        blocks.read_ntd,
        "A template, whose values are escaped for `ntd json`, `ntd xml` or `ntd text`. "
        "Without the second word it is XML if it opens with `<`, JSON with `{` or `[`, and otherwise text.",
        Example(
            "```ntd xml\n<order>{% for sku in $.skus %}<sku>{{ sku }}</sku>{% end %}</order>\n```",
            given='{"skus": ["a&b"]}',
            gives="<order><sku>a&amp;b</sku></order>",
        ),
        makes=True,
        result=True,
        arguments=("json", "xml", "text"),
    ),
    BlockType(
        "xslt",
        blocks.read_xslt,
        "A stylesheet, or the name of its file. XSLT 2.0 and 3.0 need the `saxon` extra. "
        "While it runs it can read no file and no address.",
        Example(
            '```xslt\n<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">\n'
            '  <xsl:output omit-xml-declaration="yes"/>\n'
            '  <xsl:template match="/order"><id><xsl:value-of select="@id"/></id></xsl:template>\n'
            "</xsl:stylesheet>\n```",
            given='<order id="7"/>',
            gives="<id>7</id>",
        ),
        makes=True,
        result=True,
        step_keys=("params",),
    ),
    BlockType(
        "assign",
        blocks.read_assign,
        "Lines of `name = expression`. `?=` sets only what is null or missing, and `+=` appends to a list. "
        "A name with spaces goes in quotes.",
        Example(
            '## Step: note\n```assign\ncurrency = $.currency\ncurrency ?= "EUR"\nseen += $.id\n```\n\n'
            "## Step: report\n```compose\n{currency: assigns.currency, seen: assigns.seen}\n```",
            given='{"id": 7}',
            gives='{"currency": "EUR", "seen": [7]}',
        ),
    ),
    BlockType(
        "include",
        blocks.read_include,
        "The name of a library. Its steps run here, with this message and these assigns, as they were when this flow "
        "was published. This flow must declare the effects that they need.",
        Example("```include\nshared-checks\n```"),
        result=True,
    ),
    BlockType(
        "call_flow",
        blocks.read_call_flow,
        "The name of a subflow, or of another flow of the tenant. It gets the message, and no assigns but those of "
        "`with`. Its last message is the result.",
        Example(
            "```call_flow\nwrap\n```\n\n## Subflow: wrap\n### Step: envelope\n```compose\n{order: $}\n```",
            given='{"id": 7}',
            gives='{"order": {"id": 7}}',
        ),
        result=True,
        step_keys=("with",),
    ),
    BlockType(
        "foreach",
        blocks.read_foreach,
        "Runs a subflow or flow for each element, which it finds in `$` and `item`, with its place in `index`. "
        "In turn, the runs share the assigns; side by side, each has a copy. The message stays as it was, and `into` "
        "gathers the results in order: nothing for a filtered run, and `{error}` for one that was halted.",
        Example(
            "## Step: each\ninto: totals\n```foreach\nover: $.lines\ndo: price\n```\n\n"
            "## Step: report\n```compose\nassigns.totals\n```\n\n"
            "## Subflow: price\n### Step: multiply\n```compose\nitem.qty * item.price\n```",
            given='{"lines": [{"qty": 2, "price": 3}, {"qty": 1, "price": 5}]}',
            gives="[6, 5]",
        ),
        result=True,
        keys=blocks.FOREACH_KEYS,
    ),
    BlockType(
        "split",
        blocks.read_split,
        "Runs several subflows or flows side by side, each on a copy of the message and the assigns. "
        "`into` gathers their results by name.",
        Example(
            "## Step: both\ninto: found\n```split\nbranches: [low, high]\n```\n\n"
            "## Step: report\n```compose\nassigns.found\n```\n\n"
            "## Subflow: low\n### Step: pick\n```compose\nmin($)\n```\n\n"
            "## Subflow: high\n### Step: pick\n```compose\nmax($)\n```",
            given="[3, 9, 4]",
            gives='{"low": 3, "high": 9}',
        ),
        result=True,
        keys=blocks.SPLIT_KEYS,
    ),
    BlockType(
        "fork",
        blocks.read_fork,
        "The name of a subflow or flow to put on the queue, with the message and the assigns as they are now. "
        "The answer does not wait for it.",
        Example('```fork\naudit\n```\n\n## Subflow: audit\n### Step: send\nendpoint: "{{ ctx.API }}/audit"'),
        step_keys=("with",),
    ),
)

BLOCKS = {block.name: block for block in _BLOCKS}
