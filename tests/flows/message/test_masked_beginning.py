from urllib.parse import quote

import pytest

from flows.message.masking import Masker, MaskRules

SECRET, SHOWN = "open sesame/" * 20, 1000


@pytest.mark.parametrize("hidden", [SECRET, quote(quote(SECRET, safe=""), safe=""), '"password": "hunter2"'])
def test_the_beginning_of_a_long_body_is_masked_as_the_whole_is(hidden):
    rules = MaskRules(secrets=[SECRET])
    for place in range(SHOWN - 600, SHOWN + 600, 7):
        body = ("." * place + hidden + "." * 2000).encode()
        assert Masker(rules).beginning(body, "text/plain", SHOWN) == Masker(rules).body(body, "text/plain")[:SHOWN]
