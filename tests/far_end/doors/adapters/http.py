from tests.far_end.doors.door import Door, Told

VERDICTS = {200: "delivered", 400: "rejected", 401: "unauthorized", 403: "forbidden", 413: "too_large", 502: "failed"}


class Adapter(Door):
    name = "http"

    def send(self, message, key):
        response = self.tenant.post("orders", message, key=key, server=self.server)
        return Told(VERDICTS[response.status_code], response.text)
