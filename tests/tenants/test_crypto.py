import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tenants import crypto, keyring
from tenants.crypto import UnsealError, digest_key, seal, unseal


@pytest.fixture
def use_keys(settings, tmp_path):
    """Switches to a key file with these contents, as a restart would."""

    def forget():
        for cached in (crypto._keys, crypto._sealer, crypto._cipher):
            cached.cache_clear()

    def use(keys):
        settings.FAREND_KEY_FILE = tmp_path / "keys.json"
        settings.FAREND_KEY_FILE.write_text(json.dumps(keys))
        forget()

    yield use
    forget()


@given(st.binary())
def test_what_is_sealed_comes_back_and_never_looks_the_same_twice(data):
    assert unseal(seal(data)) == data
    assert seal(data) != seal(data)


def test_any_changed_or_missing_byte_is_noticed():
    sealed = seal(b"a secret")
    assert b"secret" not in sealed
    for place in range(len(sealed)):
        for damaged in (sealed[:place], sealed[:place] + bytes([sealed[place] ^ 1]) + sealed[place + 1 :]):
            with pytest.raises(UnsealError):
                unseal(damaged)


def test_a_value_sealed_long_ago_still_opens(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(crypto.time, "time", lambda: 1e9)
        old = seal(b"old")
    assert old[:8] != seal(b"new")[:8]
    assert unseal(old) == b"old"


def test_a_new_key_seals_while_the_old_one_still_opens(settings, use_keys):
    keys = json.loads(settings.FAREND_KEY_FILE.read_text())
    old, digest = seal(b"old"), digest_key()

    use_keys(keys | {"sealing": ["ab" * 32, *keys["sealing"]]})
    new = seal(b"new")
    assert (unseal(old), digest_key()) == (b"old", digest)

    use_keys(keys | {"sealing": ["ab" * 32]})
    assert unseal(new) == b"new"
    with pytest.raises(UnsealError, match="not in the key file"):
        unseal(old)


def test_racing_to_create_keys_gives_everyone_the_same_ones(tmp_path):
    def create(_):
        keyring.create(tmp_path / "keys.json")
        return keyring.load(tmp_path / "keys.json")

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(create, range(8)))) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["keys.json"]
