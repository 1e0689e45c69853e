binding: 1
connector: billing
kind: http
actions:
  ingest: { method: POST, path: /ingest }
