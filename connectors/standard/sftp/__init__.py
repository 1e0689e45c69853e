"""Files on an SFTP server."""

from collections.abc import Iterable

from connectors.bindings.base import Accept, Binding, ConnectionView, Consumed, Context, Input
from connectors.folders import consumed_files, folder_mistakes, poll_folder
from connectors.standard.sftp.arguments import content_of, path_of
from connectors.values import Body, Value, slot_mistakes
from connectors.wire import OutboundRequest


class Connector(Binding):
    returns_data = True

    libraries = {"asyncssh": "farend[sftp]"}
    announces_sending = True

    def mistakes(self, name: str, input: Input) -> Iterable[tuple[str, str]]:
        if name == "poll":
            return folder_mistakes(input)
        return slot_mistakes(input, *(each for each in ("dir", "path", "to") if each in input))

    def request(self, action: str, input: Input, connection: ConnectionView) -> OutboundRequest:
        url = "sftp:" + path_of("dir" if action == "list" else "path", input)
        headers = [(name, str(input[name]).lower()) for name in ("pattern", "overwrite") if input.get(name)]
        if action == "put":
            body = content_of(input)
            return OutboundRequest("PUT", url, [("content-type", body.content_type), *headers], body.raw)
        if action == "move":
            headers.append(("to", path_of("to", input)))
        return OutboundRequest(action.upper(), url, headers, None)

    async def perform(self, action: str, input: Input, context: Context) -> Value | Body:
        from connectors.standard.sftp.actions import perform

        return await perform(action, input, context)

    def paces_itself(self, trigger: str) -> bool:
        return True

    def consumes(self, trigger: str, input: Input, connection: ConnectionView) -> Consumed:
        fields = connection.fields
        return consumed_files(input, (fields.get("host", "").lower(), fields["port"], fields.get("user")))

    async def subscribe(self, trigger: str, input: Input, accept: Accept, context: Context) -> None:
        from connectors.standard.sftp.folder import open_root

        await poll_folder(open_root, input, accept, context)
