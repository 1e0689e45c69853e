"""Flows of one SQL step or poll."""

import json

ALL = '"{{ $ }}"'


def flow(name, action, statement, parameters="{}", keys="", connection="main", top=""):
    return f"""
        flow: {name}
        effects: [connector]
        {top}
        ## Step: run
        action: sql.{action}
        connection: {connection}
        with: {{ statement: {json.dumps(statement)}, parameters: {parameters} }}
        {keys}
        """


def poll(name, statement, more):
    return f"""
        flow: {name}
        effects: [http_egress, connector]
        config: [RECEIVER]
        trigger: sql.rows
        every: 1s
        with: {{ statement: "{statement}", {more} }}
        ## Step: send
        endpoint: "{{{{ ctx.RECEIVER }}}}/{name}"
        idempotency: keyed
        """
