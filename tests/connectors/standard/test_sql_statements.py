import pytest

from connectors.standard.sql.statements import parse


@pytest.mark.parametrize(
    ("engine", "text", "sent", "names"),
    [
        ("postgresql", "SELECT :a, :b::int, :a;  -- end", "SELECT $1, $2::int, $1", "ab"),
        ("mariadb", "SELECT :a, :b, :a; # end", "SELECT ?, ?, ?", "aba"),
        ("postgresql", r"""SELECT ':x', E'\':x', "a:x", $q$ :x; $q$, $$:x$$, '\', /* :x */ :a""", None, "a"),
        ("mariadb", r"""SELECT ':x', '\':x', "\":x", `:x`, /* :x */ 1--:a""", None, "a"),
        ("postgresql", "SELECT tags[1:n], doc ? 'k', doc #> :a FROM t WHERE b LIKE '5%'", None, "a"),
    ],
)
def test_parameters_are_found_outside_quotes_and_comments(engine, text, sent, names):
    statement = parse(text, engine)
    assert statement.text == (sent or text.replace(":a", "?" if engine == "mariadb" else "$1"))
    assert (statement.names, statement.mistake) == (tuple(names), "")
