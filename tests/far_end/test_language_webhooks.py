"""Signatures, methods and paths."""

import base64
import hmac
import time

SECRET = base64.b64encode(b"a secret that both ends know").decode()
RAW = rb'{ "z":1.0,  "a":"\u0103" }'
RESPELLED = '{"z":1.0,"a":"ă"}'.encode()


def signed_flow(scheme):
    return f"""
        flow: {scheme}
        effects: [http_egress]
        config: [RECEIVER, HOOK_SECRET]
        auth: {{ signature: {scheme}, secret: HOOK_SECRET }}
        dedup_key: "{{{{ $.a }}}}"
        ## Step: send
        endpoint: "{{{{ ctx.RECEIVER }}}}/{scheme}"
    """


def signatures(now):
    plain = hmac.digest(SECRET.encode(), RAW, "sha256")
    stripe = hmac.digest(SECRET.encode(), f"{now}.".encode() + RAW, "sha256")
    standard = hmac.digest(base64.b64decode(SECRET), f"m1.{now}.".encode() + RAW, "sha256")
    return {
        "github": {"X-Hub-Signature-256": f"sha256={plain.hex()}"},
        "shopify": {"X-Shopify-Hmac-SHA256": base64.b64encode(plain).decode()},
        "hmac": {"X-Signature": plain.hex()},
        "stripe": {"Stripe-Signature": f"t={now},v1={stripe.hex()}"},
        "standard-webhooks": {
            "webhook-id": "m1",
            "webhook-timestamp": str(now),
            "webhook-signature": f"v1,{base64.b64encode(standard).decode()}",
        },
    }


def test_a_signature_holds_for_the_bytes_that_were_signed_and_only_for_a_while(tenant, receiver):
    fresh, stale = signatures(int(time.time())), signatures(int(time.time()) - 3600)
    tenant.config("HOOK_SECRET", SECRET, secret=True)
    tenant.publish(*map(signed_flow, fresh))
    for scheme in ("stripe", "standard-webhooks"):
        assert tenant.post(scheme, RAW, headers=stale[scheme], key=None).status_code == 401
    for scheme, headers in fresh.items():
        assert tenant.post(scheme, RESPELLED, headers=headers, key=None).status_code == 401
        assert tenant.post(scheme, RAW, key=None).status_code == 401
        accepted = tenant.post(scheme, RAW, headers=headers, key=None)
        assert (accepted.status_code, accepted.headers.get("Idempotent-Replayed")) == (200, None)
        assert receiver.only(f"/{scheme}").body == RAW


def test_to_a_stranger_a_signed_flow_looks_like_no_flow(tenant, receiver):
    tenant.config("HOOK_SECRET", SECRET, secret=True)
    outsider = tenant.installation.tenant().key
    tenant.publish(signed_flow("github").replace("dedup_key:", "max_size: 1KiB\n        dedup_key:"))

    def answers(name, key, headers=None):
        outcome = tenant.url(name).replace("/in/", "/outcomes/") + "/nothing"
        responses = [
            tenant.post(f"{name}/more", RAW, headers=headers, key=key),
            tenant.post(name, RAW, headers=headers, key=key, method="PUT"),
            tenant.post(name, bytes(2000), key=key),
            tenant.post(name, iter([bytes(2000)]), key=key),
            tenant.post(name, RAW, headers={"Content-Encoding": "br"}, key=key),
            tenant.post(name, RAW, key=key),
            tenant.installation.client.get(outcome, headers={"Authorization": f"Bearer {key}"} if key else {}),
        ]
        return [(each.status_code, sorted(each.headers), each.content) for each in responses]

    for key in (None, outsider):
        assert answers("github", key) == answers("absent", key)
    assert [status for status, *_ in answers("github", tenant.key)] == [404, 405, 413, 413, 415, 401, 404]
    assert [status for status, *_ in answers("github", None, signatures(0)["github"])[:2]] == [404, 405]
    assert receiver.seen() == []


def test_methods_and_path_choose_what_comes_in(tenant, receiver):
    tenant.publish("""
        flow: shop
        effects: [http_egress]
        config: [RECEIVER]
        methods: [GET, PUT]
        path: /orders/{id}
        ## Step: send
        endpoint: "{{ ctx.RECEIVER }}/{{ params.id }}"
        ```compose
        { id: params.id, view: query.view, message: $ }
        ```
    """)
    assert tenant.post("shop/orders/A%2F7?view=full", method="GET").status_code == 200
    assert tenant.post("shop/orders/8", {"n": 1}, method="PUT").status_code == 200
    wrong_method = tenant.post("shop/orders/8", {})
    assert (wrong_method.status_code, wrong_method.headers["Allow"]) == (405, "GET, PUT")
    for path in ("shop", "shop/orders", "shop/orders/8/lines"):
        assert tenant.post(path, method="GET").status_code == 404
    assert [(seen.target, seen.json()) for seen in receiver.requests] == [
        ("/A%2F7", {"id": "A/7", "view": "full", "message": None}),
        ("/8", {"id": "8", "view": None, "message": {"n": 1}}),
    ]
