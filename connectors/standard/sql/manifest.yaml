manifest: 1
connector: sql
version: 1.0.0
title: PostgreSQL and MariaDB
connection:
  engine: { type: string, required: true, enum: [postgresql, mariadb], prompt: Engine }
  host: { type: string, required: true, pattern: "^[A-Za-z0-9_.:-]+$", prompt: Host }
  port: { type: integer, prompt: Port, pattern: "^[1-9][0-9]{0,4}$", description: 5432 or 3306 if it is left empty. }
  database: { type: string, required: true, prompt: Database }
  user: { type: string, required: true, prompt: User }
  password: { type: string, sensitive: true, prompt: Password }
  tls: { type: string, enum: [verify, none], default: verify, prompt: TLS }
  pool_size: { type: integer, default: 10, pattern: "^[1-9][0-9]{0,2}$", prompt: Sessions for each process }
schemas:
  statement:
    type: string
    minLength: 1
    literal: true
    description: Write :name in it, and give the value in `parameters`.
  request:
    type: object
    required: [statement]
    additionalProperties: false
    properties:
      statement: { $ref: "#/schemas/statement" }
      parameters: { type: object, default: {} }
  result:
    type: object
    required: [rows, count]
    additionalProperties: false
    properties:
      rows: { type: array, items: { type: object } }
      count: { type: integer }
      sets: { type: array, items: { type: array, items: { type: object } } }
  column: { type: string, literal: true, pattern: "^[^\"`\\\\\\x00]+$" }
# Codes of five characters are SQLSTATEs. Those of four are MariaDB's own, and come first.
actions:
  query:
    title: Read rows
    input: { $ref: "#/schemas/request" }
    output: { $ref: "#/schemas/result" }
    effects: read
    idempotency: inherent
    errors:
      xxxxx: fatal
      08xxx: retryable # connection
      40xxx: retryable # deadlock, serialization
      53xxx: retryable # resources
      55P03: retryable # lock
      57xxx: retryable # cancelled, shutdown
      58xxx: retryable # system
      70xxx: retryable # killed, timed out
      1021: retryable # disk full
      1205: retryable # lock
      1226: retryable # the account's quota
  execute:
    title: Change rows
    input: { $ref: "#/schemas/request" }
    output: { $ref: "#/schemas/result" }
    errors:
      xxxxx: fatal
      08xxx: unknown
      25006: retryable # read-only, as during a failover
      40xxx: retryable
      40003: unknown # completion unknown
      53xxx: retryable
      55P03: retryable
      57014: retryable # cancelled, and rolled back
      57xxx: unknown # the session may have ended after its commit
      58xxx: unknown
      70xxx: unknown
      XXxxx: unknown # internal
      1021: retryable
      1047: retryable # a node that has left its cluster
      1114: retryable # table full
      1180: unknown # failed during the commit
      1205: retryable
      1226: retryable
      1290: retryable # read-only
      1836: retryable # read-only
triggers:
  rows:
    title: New or changed rows
    kind: poll
    every: 10s
    input:
      statement: { $ref: "#/schemas/statement", required: true }
      parameters: { type: object, default: {} }
      watermark: { $ref: "#/schemas/column", required: true }
      key: { $ref: "#/schemas/column" }
      after: { type: [string, number] }
      recheck_seconds: { type: integer, minimum: 0, maximum: 86400, keeps_watermark: true }
    output:
      id: { type: string, required: true }
      row: { type: object, required: true }
    delivery_id: id
