manifest: 1
connector: depot
version: 1.0.0
auth: { type: bearer }
connection:
  region: { type: string, required: true }
actions:
  note:
    input: { id: { type: string, required: true }, vat: { type: number } }
    errors: { 503: retryable }
triggers:
  moved:
    kind: poll
    input: { site: { type: string, required: true } }
    output: { id: { type: string, required: true } }
    delivery_id: id
