manifest: 1
connector: lines
version: 1.0.0
auth: { type: bearer }
connection:
  host: { type: string, required: true }
  port: { type: integer, required: true }
triggers:
  heard: { kind: subscription, binds: move, output: { event: { type: integer, required: true } }, delivery_id: event }
