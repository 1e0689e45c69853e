manifest: 1
connector: parcels
version: 1.2.0
title: Parcel carrier
description: Books parcels, and tells where they are.
auth: { type: bearer }
connection:
  region: { type: string, default: eu, prompt: Data region, in: host, pattern: "^[a-z]{2}$" }
schemas:
  parcel:
    type: object
    required: [id, state]
    properties:
      id: { type: string }
      state: { type: string, enum: [booked, moving, arrived] }
      custom: { type: object, connection_defined: true }
actions:
  book:
    title: Book a parcel
    input:
      reference: { type: string, required: true }
      address: { type: string, required: true, maxLength: 200 }
      door_code: { type: string, sensitive: true }
      service: { type: string, enum: [slow, fast], default: slow }
    output:
      id: { type: string, required: true }
    errors: { 429: { class: retryable }, 4xx: { class: fatal }, 503: { class: retryable } }
    retry: { attempts: 3, initial: 500ms }
    idempotency: keyed
    idempotency_input: reference
    effects: write
    validated_output: true
  track:
    title: Track a parcel
    input:
      id: { type: string, required: true }
    output: { $ref: "#/schemas/parcel" }
    errors: { 404: { class: fatal } }
    idempotency: inherent
    effects: read
    validated_output: true
triggers:
  moved:
    kind: external
    title: The carrier tells of a parcel's move
    binds: move
    output: { event: { type: string, required: true }, parcel: { $ref: "#/schemas/parcel", required: true } }
    delivery_id: event
  changed:
    kind: poll
    title: Parcels that have changed since the last look
    every: 1m
    binds: parcel
    input: { state: { type: string, enum: [booked, moving, arrived] } }
    output: { $ref: "#/schemas/parcel" }
fixtures:
  - action: book
    input: { reference: A-1, address: 4 Quay Street }
    output: { id: P1 }
