"""The elements and functions that a stylesheet may use, by the version that brought them."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


ELEMENTS_1 = _names(
    """apply-imports apply-templates attribute attribute-set call-template choose comment copy copy-of decimal-format
    element fallback for-each if import include key message namespace-alias number otherwise output param
    preserve-space processing-instruction sort strip-space stylesheet template text transform value-of variable when
    with-param"""
)
LATER_ELEMENTS = _names(
    """accept accumulator accumulator-rule analyze-string assert break catch character-map context-item document
    expose for-each-group fork function global-context-item iterate map map-entry matching-substring merge
    merge-action merge-key merge-source mode namespace next-iteration next-match non-matching-substring on-completion
    on-empty on-non-empty output-character override package perform-sort sequence try where-populated"""
)
# libxslt ignores these without a word, and the result would be wrong.
LATER_ATTRIBUTES = _names(
    """as collation copy-namespaces default-collation default-mode expand-text inherit-namespaces required separator
    static tunnel use-character-maps use-when xpath-default-namespace"""
)
LATER_SELECT = _names("attribute comment copy message number processing-instruction")
EXPRESSION_ATTRIBUTES = _names(
    """count for-each-item for-each-source from group-adjacent group-by group-ending-with group-starting-with
    initial-value key match select test use use-when value"""
)

# With the numbers of arguments that each takes.
FUNCTIONS_1 = {
    name: arities
    for arities, names in (
        (range(1), "comment current false last node position text true"),
        (range(2), "generate-id local-name name namespace-uri normalize-space number processing-instruction"),
        (range(2), "string string-length"),
        (range(1, 2), "boolean ceiling count element-available floor function-available lang not round sum"),
        (range(1, 2), "system-property unparsed-entity-uri"),
        (range(2, 3), "contains key starts-with substring-after substring-before"),
        (range(2, 4), "format-number substring"),
        (range(3, 4), "translate"),
        (range(2, 10_000), "concat"),
    )
    for name in _names(names)
}
LATER_FUNCTIONS = _names(
    """abs accumulator-after accumulator-before adjust-date-to-timezone adjust-dateTime-to-timezone
    adjust-time-to-timezone analyze-string apply attribute avg base-uri codepoint-equal codepoints-to-string compare
    contains-token copy-of current-date current-dateTime current-group current-grouping-key current-time data
    dateTime day-from-date day-from-dateTime days-from-duration deep-equal distinct-values document-node element
    empty encode-for-uri ends-with error escape-html-uri exactly-one exists filter fold-left fold-right for-each
    for-each-pair format-date format-dateTime format-integer format-time has-children head hours-from-dateTime
    hours-from-duration hours-from-time in-scope-prefixes index-of innermost insert-before iri-to-uri json-to-xml
    local-name-from-QName lower-case matches max min minutes-from-dateTime minutes-from-duration minutes-from-time
    month-from-date month-from-dateTime months-from-duration namespace-uri-for-prefix namespace-uri-from-QName nilled
    node-name normalize-unicode one-or-more outermost parse-ietf-date parse-json parse-xml parse-xml-fragment path
    prefix-from-QName QName regex-group remove replace resolve-QName resolve-uri reverse root round-half-to-even
    seconds-from-dateTime seconds-from-duration seconds-from-time serialize snapshot sort string-join
    string-to-codepoints subsequence tail timezone-from-date timezone-from-dateTime tokenize trace unordered
    upper-case xml-to-json year-from-date year-from-dateTime years-from-duration zero-or-one"""
)
LATER_OPERATORS = _names("cast castable eq except ge gt idiv instance intersect is le lt ne to treat union")

FUNCTIONS_NAMESPACE = "http://www.w3.org/2005/xpath-functions"
LATER_NAMESPACES = (FUNCTIONS_NAMESPACE, "http://www.w3.org/2001/XMLSchema")

EXSLT_DEFINITIONS = "http://exslt.org/functions"
EXSLT_DATES = "http://exslt.org/dates-and-times"
EXSLT_FUNCTIONS = {
    "http://exslt.org/common": _names("node-set object-type"),
    "http://exslt.org/math": _names(
        "abs acos asin atan atan2 constant cos exp highest log lowest max min power sin sqrt tan"
    ),
    "http://exslt.org/sets": _names("difference distinct has-same-node intersection leading trailing"),
    "http://exslt.org/strings": _names("align concat decode-uri encode-uri padding replace split tokenize"),
    "http://exslt.org/regular-expressions": _names("match replace test"),
    EXSLT_DATES: _names(
        """add add-duration date date-time day-abbreviation day-in-month day-in-week day-in-year day-name
        day-of-week-in-month difference duration hour-in-day leap-year minute-in-hour month-abbreviation
        month-in-year month-name second-in-minute seconds sum time week-in-month week-in-year year"""
    ),
}


def _calls(names: str, module: str = "") -> frozenset[str]:
    return frozenset(f"{{http://exslt.org/{module}}}{name}()" if module else f"{name}()" for name in names.split())


# Those whose result may be large or tiny, and those that make text of an argument.
NUMBER_FUNCTIONS = (
    _calls("ceiling floor number round sum")
    | _calls("abs acos asin atan atan2 cos exp log max min power sin sqrt tan", "math")
    | _calls("seconds", "dates-and-times")
)
TEXT_FUNCTIONS = _calls(
    """concat contains normalize-space starts-with string string-length substring substring-after substring-before
    translate"""
)
TEXT_OR_NODE_FUNCTIONS = (
    _calls("key")
    | _calls("align encode-uri replace split tokenize", "strings")
    | _calls("match replace test", "regular-expressions")
)
CLOCK_FUNCTIONS = _names("current-date current-dateTime current-time")

_READS = "a stylesheet can read no file and no address; pass what it needs in `params`"
_WRITES = "a stylesheet can write no file, and has one result"
_RUNS = "it runs code that cannot be checked at publication"

REFUSED_FUNCTIONS = {
    **dict.fromkeys(
        _names(
            """collection doc doc-available document json-doc stream-available unparsed-text unparsed-text-available
            unparsed-text-lines uri-collection"""
        ),
        _READS,
    ),
    **dict.fromkeys(
        _names("available-environment-variables environment-variable"), "a stylesheet cannot read the environment"
    ),
    **dict.fromkeys(_names("function-lookup load-xquery-module transform"), _RUNS),
    **dict.fromkeys(_names("element-with-id id idref"), "a message's DTD gives it no ids; use xsl:key"),
}
REFUSED_EXTENSIONS = dict.fromkeys(("evaluate", "eval", "map"), _RUNS)
REFUSED_ELEMENTS = {
    "evaluate": _RUNS,
    "import-schema": _READS,
    "result-document": _WRITES,
    "source-document": _READS,
    "use-package": _READS,
}
# The elements that libxslt offers for writing files, whether or not they are declared as extensions.
WRITING_ELEMENTS = dict.fromkeys(
    (
        "{http://exslt.org/common}document",
        "{http://icl.com/saxon}output",
        "{http://www.jclark.com/xt}document",
        "{org.apache.xalan.xslt.extensions.Redirect}write",
    ),
    _WRITES,
)
