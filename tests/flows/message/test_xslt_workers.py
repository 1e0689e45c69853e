import asyncio
import os
import select
import subprocess
import sys

import pytest

from flows.message.body import Body
from flows.message.errors import TransformError
from flows.message.xslt import compile_stylesheet, pool, process

# Gives the text of the message after 2^steps calls, having doubled it `doublings` times.
SOURCE = """<xsl:stylesheet version="{}" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
<xsl:output method="text"/><xsl:param name="steps" select="0"/><xsl:param name="doublings" select="0"/>
<xsl:template match="/">
  <xsl:call-template name="spin"><xsl:with-param name="n" select="$steps"/></xsl:call-template>
  <xsl:call-template name="grow"><xsl:with-param name="text" select="string(.)"/></xsl:call-template>
</xsl:template>
<xsl:template name="spin"><xsl:param name="n"/><xsl:if test="$n > 0">
  <xsl:call-template name="spin"><xsl:with-param name="n" select="$n - 1"/></xsl:call-template>
  <xsl:call-template name="spin"><xsl:with-param name="n" select="$n - 1"/></xsl:call-template>
</xsl:if></xsl:template>
<xsl:template name="grow"><xsl:param name="text"/><xsl:param name="n" select="$doublings"/><xsl:choose>
  <xsl:when test="$n > 0"><xsl:call-template name="grow">
    <xsl:with-param name="text" select="concat($text, $text)"/><xsl:with-param name="n" select="$n - 1"/>
  </xsl:call-template></xsl:when>
  <xsl:otherwise><xsl:value-of select="$text"/></xsl:otherwise>
</xsl:choose></xsl:template>
</xsl:stylesheet>"""
FOREVER = 60


def stylesheet(version="1.0"):
    return compile_stylesheet(SOURCE.format(version).encode(), {}.get)


async def echo(sheet, text="x", timeout=30, max_size=1 << 24, **params):
    result = await sheet.transform(Body.of_bytes(f"<a>{text}</a>".encode(), "text/xml"), params, timeout, max_size)
    return result.raw.decode()


def test_many_transforms_at_once_each_get_their_own_result():
    sheets = [stylesheet() for _ in range(pool.MAX_WORKERS + 3)]
    texts = [str(n) * (300_000 if n % 100 == 0 else 3) for n in range(600)]

    async def scenario():
        return await asyncio.gather(*(echo(sheets[n % len(sheets)], text) for n, text in enumerate(texts)))

    assert asyncio.run(scenario()) == texts


@pytest.mark.parametrize("version", ["1.0", "3.0"])
def test_an_endless_transform_is_stopped_and_the_next_one_runs(version):
    sheet = stylesheet(version)
    with pytest.raises(TransformError, match=r"did not finish within 0.4s"):
        asyncio.run(echo(sheet, timeout=0.4, steps=FOREVER))
    assert asyncio.run(echo(sheet)) == "x"


def test_endless_transforms_do_not_hold_up_another_flow():
    async def scenario():
        slow = stylesheet()
        endless = [asyncio.create_task(echo(slow, timeout=600, steps=FOREVER)) for _ in range(50)]
        await asyncio.sleep(0)
        return await echo(stylesheet()), any(task.done() for task in endless)

    assert asyncio.run(scenario()) == ("x", False)


def test_messages_sent_in_behind_an_endless_one_move_to_another_worker():
    async def scenario():
        sheet = stylesheet()
        endless = asyncio.create_task(echo(sheet, timeout=600, steps=FOREVER))
        return await asyncio.gather(*(echo(sheet, n) for n in range(40))), endless.done()

    assert asyncio.run(scenario()) == ([str(n) for n in range(40)], False)


def test_a_worker_that_is_slow_to_start_is_kept(monkeypatch):
    process.end_idle()
    monkeypatch.setattr(process, "_START", f"import time; time.sleep({2 * pool.SLOW}); {process._START}")

    async def scenario():
        sheet = stylesheet()
        return await asyncio.gather(*(echo(sheet, n) for n in range(600)))  # too many for a new worker each

    assert asyncio.run(scenario()) == [str(n) for n in range(600)]


def test_a_result_over_the_ceiling_is_refused():
    with pytest.raises(TransformError, match="2,048 bytes is over the limit of 2,000"):
        asyncio.run(echo(stylesheet(), max_size=2000, doublings=11))


def test_a_transform_that_eats_memory_fails_alone():
    sheet = stylesheet()
    with pytest.raises(TransformError, match="memory"):
        asyncio.run(echo(sheet, doublings=32))
    assert asyncio.run(echo(sheet)) == "x"


PARENT = """
import asyncio, subprocess, sys
from flows.message.body import Body
from flows.message.xslt import compile_stylesheet

# The worker inherits the end of a pipe, which the test sees closed once no process holds it.
start = subprocess.Popen
subprocess.Popen = lambda *given, pass_fds, **more: start(*given, pass_fds=[*pass_fds, int(sys.argv[2])], **more)

async def main():
    sheet, body = compile_stylesheet(sys.argv[1].encode(), {}.get), Body.of_bytes(b"<a/>", "text/xml")
    await sheet.transform(body, {}, 30, 10)
    asyncio.get_running_loop().call_later(0.2, lambda: print("busy", flush=True))
    await sheet.transform(body, {"steps": 60}, 60, 10)

asyncio.run(main())
"""


@pytest.mark.parametrize("version", ["1.0", "3.0"])
def test_a_busy_worker_dies_with_its_parent(version, pytestconfig):
    ours, theirs = os.pipe()
    command = [sys.executable, "-c", PARENT, SOURCE.format(version), str(theirs)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, pass_fds=[theirs], cwd=pytestconfig.rootpath) as parent:
        os.close(theirs)
        said = parent.stdout.readline()
        parent.kill()
    with open(ours, "rb") as pipe:
        assert said == b"busy\n"
        assert select.select([pipe], [], [], 20)[0] == [pipe]
