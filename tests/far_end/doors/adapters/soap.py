from tests.far_end.doors.adapters.http import VERDICTS
from tests.far_end.doors.door import Door, Told
from tests.far_end.soap_calls import call, envelope, fault_of


class Adapter(Door):
    name = "soap"
    frontmatter = "soap: true"
    root = "$.orders"

    def send(self, message, key):
        fields = "".join(f"<{name}>{text}</{name}>" for name, text in message.items())
        response = call(self.tenant, "orders", envelope(f"<orders>{fields}</orders>"), key=key, server=self.server)
        if response.status_code == 500:
            return Told({"Client": "rejected", "Server": "failed"}[fault_of(response)[0]], response.text)
        return Told(VERDICTS[response.status_code], response.text)
