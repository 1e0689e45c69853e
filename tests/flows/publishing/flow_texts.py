"""Small flows for tests of publication."""

SCHEMA = '{"type": "object"}'


def flow(name, block="compose\n1", front="", keys="", tenant="acme"):
    lines = [f"flow: {name}", f"tenant: {tenant}", front, "## Step: work", keys, block and f"```{block}\n```"]
    return "\n".join(filter(None, lines)) + "\n"


def library(name, block="compose\n1", front=""):
    return flow(name, block, f"library: true\n{front}".strip())


def writer(name, front="", keys=""):
    return flow(name, "", f"effects: [http_egress]\n{front}".strip(), f"endpoint: https://far.example/\n{keys}".strip())


def save(folder, *flows):
    folder.mkdir(parents=True, exist_ok=True)
    for text in flows:
        (folder / f"{text.split()[1]}.flow.md").write_text(text)
    return folder
