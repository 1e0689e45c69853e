"""A flow that only makes calls, for tests of what becomes of them."""

from concurrent.futures import ThreadPoolExecutor

from tests.far_end.flow_text import call, flow

SYNC = {}
DEDUP = {"dedup_key": "{{ $.id }}"}
QUEUE = {"mode": "queue", "queue_backoff": "50ms"}
GET, PUT, POST, KEYED = {"method": "GET"}, {"method": "PUT"}, {}, {"idempotency": "keyed"}


def calling(name, frontmatter, **steps):
    """Each step sends the message to the receiver's /FLOW/STEP, with the keys that it is given."""
    base = "{{ ctx.RECEIVER }}/" + name
    calls = [call(step, endpoint=f"{base}/{step}", into=step, **keys) for step, keys in steps.items()]
    return flow(name, *calls, **frontmatter)


def in_background(work, *arguments, **options):
    """Gives a future."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(work, *arguments, **options)
    pool.shutdown(wait=False)
    return future
