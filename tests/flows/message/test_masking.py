import html
import json
from base64 import b64encode, urlsafe_b64encode
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flows.message import xml
from flows.message.body import Body, ReadOptions
from flows.message.masking import Masker, MaskRules
from flows.message.tables import CsvOptions

JSON, XML, CSV, TEXT = "application/json", "text/xml", "text/csv", "text/plain"
FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
RULES = MaskRules(["e-mail", "Şifre", "пароль", "card.number"], ["sk/live+9f8e7d"])


def masked(raw, content_type, rules=RULES):
    masker = Masker(rules)
    masker.learn_body(raw, content_type)
    result = masker.body(raw, content_type)
    assert masker.changed == (result != raw)
    assert not (masker.changed and rules.quiet(raw))
    return result


@pytest.mark.parametrize(
    "name",
    [
        "password",
        "EMAIL",
        "E_Mail",
        "access_token",
        "clientSecret",
        "X-Api-Key",
        "Set-Cookie",
        "password_hash",
        "user[password]",
        "number",
    ],
)
def test_a_name_is_masked_in_any_usual_spelling(name):
    assert RULES.masks(name)


@pytest.mark.parametrize("name", ["token_type", "total_tokens", "secretary", "key", "email_sent", "UsernameToken"])
def test_a_name_that_only_resembles_one_is_not(name):
    assert not RULES.masks(name)


@pytest.mark.parametrize(
    ("content_type", "before", "after"),
    [
        (JSON, '{ "a": [{"token" : "x\\"y", "n": 1.0}] }', '{ "a": [{"token" : "***", "n": 1.0}] }'),
        (JSON, r'{"pa\u0073sword":12,"\u015fifre":true}', r'{"pa\u0073sword":"***","\u015fifre":"***"}'),
        (JSON, '{"secret":{"a":["}","deep"]},"b":"deep"}', '{"secret":"***","b":"***"}'),
        (JSON, '{"token":null,"password":""}', '{"token":null,"password":""}'),
        (JSON, '{"token":123456,"n":-91234567.5}', '{"token":"***","n":"***"}'),
        (JSON, '{"token":1,"secret":true,"a":1,"b":true}', '{"token":"***","secret":"***","a":1,"b":true}'),
        (JSON, '{"token":"abc","a":"abcd abc"}', '{"token":"***","a":"abcd ***"}'),
        (JSON, r'{"a":"{\"token\":\"x\"}","b":"/?token=x&c"}', r'{"a":"{\"token\":\"***\"}","b":"/?token=***&c"}'),
        (JSON, '{"a":"/?token=","b":"Bearer <token>"}', '{"a":"/?token=","b":"Bearer <token>"}'),
        (JSON, '{"a":1,,"token":"cut sho', '{"a":1,,"token":"***'),
        (JSON, '{"token":"a"b","c":1}', '{"token":"***","c":1}'),
        (JSON, "{'token': 'a', secret: \"b\"}", "{'token': '***', secret: \"***\"}"),
        (FORM, '{"token":"mislabelled"}', '{"token":"***"}'),
        (XML, "<a token='x' b='1'><p:Secret>a<b/></p:Secret></a>", "<a token='***' b='1'><p:Secret>***</p:Secret></a>"),
        (XML, "<a><token><![CDATA[a</token>]]>x</token>y</a>", "<a><token>***</token>y</a>"),
        (XML, '<a><token v="x"/>y<secret>cut', '<a><token v="***"/>y<secret>***'),
        (XML, '<a xmlns:token="urn:t"/>', '<a xmlns:token="urn:t"/>'),
        (XML, "<a>&lt;token&gt;x&lt;/token&gt;</a>", "<a>&lt;token&gt;***&lt;/token&gt;</a>"),
        (XML, '<!DOCTYPE a [<!ENTITY e "x">]><token>&e;</token>', '<!DOCTYPE a [<!ENTITY e "***">]><token>***</token>'),
        (CSV, '\ufeffToken;b\r\n"x;\n""y";1\r\n;2\r\n', '\ufeffToken;b\r\n"***";1\r\n;2\r\n'),
        (CSV, "Users\n\nid,API Key\n1,x\n2,shifted,y\n", "Users\n\nid,API Key\n1,***\n***\n"),
        (CSV, "password\nx,y\n", "password\n***\n"),
        (CSV, "kind,id\ntoken,1\ncard,2\n", "kind,id\ntoken,1\ncard,2\n"),
        (TEXT, "id\tпароль\n1\tx\n", "id\tпароль\n1\t***\n"),
        (FORM, "a=1&user%5Bpassword%5D=x y&api+key=z", "a=1&user%5Bpassword%5D=***&api+key=***"),
        (TEXT, "GET https://ana:p@ss@host/?a=1&%74oken=x failed", "GET https://ana:***@host/?a=1&%74oken=*** failed"),
        (TEXT, "Authorization: Bearer x\nAccept: a", "Authorization: ***\nAccept: a"),
        (TEXT, "$.token == null; bad token: expired", "$.token == null; bad token: expired"),
        (TEXT, r"sk\/live+9f8e7d sk%2flive%2B9f8e7d", "*** ***"),
    ],
)
def test_only_what_is_masked_changes(content_type, before, after):
    assert masked(before.encode(), content_type).decode() == after


@pytest.mark.parametrize("codec", ["utf-16", "utf-16-be", "windows-1251", "shift_jis"])
def test_other_charsets_are_masked_and_kept(codec):
    content_type = JSON if "16" in codec else f"{JSON}; charset={codec}"
    before, after = '{"пароль":"Ыжик да","a":"Ыжик да Ы"}', '{"пароль":"***","a":"*** Ы"}'
    assert masked(before.encode(codec), content_type) == after.encode(codec)


def test_the_flows_own_way_of_reading_is_honoured():
    options = ReadOptions("csv", "iso-8859-2", CsvOptions(columns=("id",), separator=":"))
    rules = MaskRules(["şifre"], [], options)
    assert masked(b"by:Ana\nid:\xbaifre\n1:x", "application/octet-stream", rules) == b"by:Ana\nid:\xbaifre\n1:***"


def test_multipart_fields_and_files_are_masked():
    def upload(content):
        return {"filename": "a.csv", "content_type": CSV, "content": content}

    body = Body.of_value({"password": "hunter22", "a": "is hunter22", "f": upload(b"token\nx")}, MULTIPART)
    result = Body.of_bytes(masked(body.raw, body.content_type), body.content_type).value
    assert result == {"password": "***", "a": "is ***", "f": upload(b"token\n***")}


def test_the_pieces_of_a_credential_are_learned():
    pairs = [("Authorization", f"Basic {b64encode(b'ana:hunter22').decode()}"), ("Cookie", "a=1; sid=f00dcafe")]
    masker = Masker(RULES)
    masker.learn_headers(pairs)
    masker.learn_url("https://host/?api_key=k%2Fey-1")
    assert masker.headers([*pairs, ("X-Echo", "f00dcafe")]) == [(name, "***") for name in (*dict(pairs), "X-Echo")]
    assert masker.text("ana, hunter22, k/ey-1") == "ana, ***, ***"


def test_values_are_masked_without_being_changed_in_place():
    root = xml.parse('<a token="t0ken"><b>x</b></a>').child("a")
    value = {"secret": {"pin": 123456}, "list": [123456, 7, None, "t0ken"], "attribute": root.child("@token")}
    masker = Masker(RULES)
    masker.learn_value(value)
    assert masker.value(value) == {"secret": "***", "list": ["***", 7, None, "***"], "attribute": 'token="***"'}
    assert value["secret"] == {"pin": 123456}


def test_a_long_value_is_masked_whole_and_so_is_its_beginning():
    secret = "".join(map(str, range(1000)))
    masker = Masker(RULES)
    masker.learn_secret(secret)
    assert masker.text(f"a {secret} b {secret[:300]}") == "a *** b ***"


def test_many_values_are_all_found():
    rows = [{"email": f"user{number}@example.org", "note": f"to user{number}@example.org"} for number in range(3000)]
    assert json.loads(masked(json.dumps(rows).encode(), JSON)) == [{"email": "***", "note": "to ***"}] * 3000


def test_an_ordinary_row_is_quiet():
    assert MaskRules(["email"], ["s3cr3t-value"]).quiet(b'{"key":"a\\"b \\u00e9","to":"a@b"}\nhttp://host:80/a%20b')


@pytest.mark.parametrize("codec", ["utf-16-le", "utf-16-be"])
def test_binary_framing_is_quiet_but_hides_nothing(codec):
    rules, framing = MaskRules(["email"], ["s3cr3t-value"]), b"\x93\xcd\x00A\x00\x00\xff\xfe\x1b%\\"
    assert rules.quiet(framing)
    assert not any(rules.quiet(framing + text.encode(codec)) for text in ("email", "s3cr3t-value"))
    assert not MaskRules(["id"]).quiet("id".encode(codec))


secrets = st.text(st.sampled_from("ab1 \"'\\/&<%+=;,é😀\n"), max_size=12).map(lambda middle: f"Qz{middle}Wx9Y")
SPELLINGS = [
    str,
    lambda text: json.dumps(text)[1:-1],
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1].replace("/", "\\/"),
    lambda text: "".join(f"%{byte:02x}" for byte in text.encode()),
    lambda text: "".join(f"&#{ord(letter)};" for letter in text),
    quote,
    quote_plus,
    html.escape,
    lambda text: quote(json.dumps(text)[1:-1]),
    lambda text: b64encode(text.encode()).decode().rstrip("="),
    lambda text: urlsafe_b64encode(text.encode()).decode().rstrip("="),
]


@given(secrets)
def test_a_secret_is_masked_in_every_spelling(secret):
    rules = MaskRules([], [secret])
    for spell in SPELLINGS:
        assert masked(f"said ({spell(secret)})".encode(), TEXT, rules) == b"said (***)"
    for prefix in (b"u", b"u:", b"us:"):
        assert len(masked(b64encode(prefix + secret.encode() + b"!"), TEXT, rules).rstrip(b"=")) <= 12


@given(secrets)
@pytest.mark.parametrize("content_type", [JSON, XML, CSV, FORM, MULTIPART])
def test_a_value_learned_in_any_format_is_masked_everywhere(content_type, secret):
    fields = {"before": "kept", "password": secret, "copy": secret, "after": "kept"}
    body = Body.of_value({"a": fields} if content_type == XML else fields, content_type)
    masker = Masker(RULES)
    masker.learn_body(body.raw, body.content_type)
    result = masker.body(body.raw, body.content_type)
    assert (result.count(b"kept"), b"Qz" in result, b"Wx9Y" in result) == (2, False, False)
    assert Body.of_bytes(result, body.content_type).value
    assert {masker.text(f"({spell(secret)})") for spell in SPELLINGS} == {"(***)"}


@given(st.sampled_from(["API_key", "pass word", "E-mail", "şifre", "ПАРОЛЬ"]), st.data())
def test_no_escape_hides_a_name(name, data):
    def spell(escape):
        return "".join(escape(letter) if data.draw(st.booleans()) else letter for letter in name)

    key = spell(lambda letter: f"\\u{ord(letter):04X}")
    assert masked(f'{{"{key}":"x"}}'.encode(), JSON).endswith(b':"***"}')
    field = spell(lambda letter: "".join(f"%{byte:02x}" for byte in letter.encode()))
    assert masked(f"{field}=x".encode(), FORM).endswith(b"=***")


pieces = [*"\"'{}[]<>/=:,;&\\\n\0 ", "token", "%74", "&#116;", "x", "é", "://", "@", "--x\r\n", "<![CDATA["]


@given(st.lists(st.sampled_from(pieces), max_size=30).map("".join), st.sampled_from([JSON, XML, CSV, FORM, MULTIPART]))
def test_any_damage_is_survived(text, content_type):
    assert b"9f8e7d" not in masked(f"said {text} sk/live+9f8e7d".encode(), content_type)
