manifest: 1
connector: sftp
version: 1.0.0
title: SFTP
description: Lists, gets, puts and moves files on a server, and takes those that appear in a directory.
connection:
  host: { type: string, required: true, prompt: Host }
  port: { type: integer, default: 22, prompt: Port }
  host_key:
    type: string
    required: true
    prompt: Host key
    description: The server's public key, or its fingerprint (SHA256:…). Give several to allow any of them.
    pattern: "^[\\s\\S]*(SHA256:[A-Za-z0-9+/]{43}|AAAA[A-Za-z0-9+/]{60})[\\s\\S]*$"
  user: { type: string, required: true, prompt: User }
  password: { type: string, sensitive: true, prompt: Password }
  private_key: { type: string, sensitive: true, prompt: Private key, description: The key itself with no passphrase. }
schemas:
  path:
    type: string
    minLength: 1
    literal: true
    description: Write a slot such as {id}, and give its value in `params`.
  placed:
    type: object
    required: [path]
    properties: { path: { type: string } }
actions:
  list:
    title: List a directory
    input:
      dir: { $ref: "#/schemas/path", required: true }
      params: { type: object }
      pattern: { type: string, default: "*", literal: true }
    output:
      type: array
      items:
        type: object
        required: [name, kind, size, modified]
        properties:
          name: { type: string }
          kind: { type: string, enum: [file, folder, other] }
          size: { type: integer }
          modified: { type: string }
    errors:
      { login: fatal, host_key: fatal, missing: fatal, denied: fatal, too_large: fatal, failure: retryable }
    idempotency: inherent
    effects: read
  get:
    title: Read a file
    input:
      path: { $ref: "#/schemas/path", required: true }
      params: { type: object }
      content_type: { type: string }
    errors:
      { login: fatal, host_key: fatal, missing: fatal, denied: fatal, too_large: fatal, unsupported: fatal,
        failure: retryable }
    idempotency: inherent
    effects: read
  put:
    title: Write a file
    input:
      path: { $ref: "#/schemas/path", required: true }
      params: { type: object }
      body: { required: true }
      content_type: { type: string }
      overwrite: { type: boolean, default: false }
      create_folders: { type: boolean, default: false }
    output: { $ref: "#/schemas/placed" }
    errors:
      { login: fatal, host_key: fatal, missing: fatal, denied: fatal, exists: fatal, unsupported: fatal,
        failure: retryable }
    effects: write
  move:
    title: Move a file
    input:
      path: { $ref: "#/schemas/path", required: true }
      to: { $ref: "#/schemas/path", required: true }
      params: { type: object }
      overwrite: { type: boolean, default: false }
      create_folders: { type: boolean, default: false }
    output: { $ref: "#/schemas/placed" }
    errors:
      { login: fatal, host_key: fatal, missing: fatal, denied: fatal, exists: fatal, unsupported: fatal,
        failure: retryable }
    effects: write
triggers:
  poll:
    kind: poll
    title: A file in a directory
    every: 1m
    input:
      dir: { type: string, required: true, minLength: 1 }
      pattern: { type: [string, array], items: { type: string }, minItems: 1, default: "*" }
      settle: { type: string, default: 10s, keeps_watermark: true }
      marker: { type: string, pattern: "^[._-][A-Za-z0-9_.-]{0,30}[A-Za-z0-9]$" }
      each: { type: string, enum: [file, row], default: file }
