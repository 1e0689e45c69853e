manifest: 1
connector: mqtt
version: 1.0.0
title: MQTT
description: Publishes and subscribes at QoS 1.
connection:
  host: { type: string, required: true, prompt: Host }
  port: { type: integer, prompt: Port, description: "8883, or 1883 without TLS." }
  user: { type: string, prompt: User }
  password: { type: string, sensitive: true, prompt: Password }
  tls: { type: string, enum: [verify, none], default: verify, prompt: TLS }
  client_cert: { type: string, sensitive: true, prompt: Client certificate, description: In PEM form. }
  client_key: { type: string, sensitive: true, prompt: Its private key, description: In PEM form with no passphrase. }
  protocol: { type: string, enum: ["5", "3.1.1"], default: "5", prompt: MQTT version }
actions:
  publish:
    title: Publish a message
    input:
      topic:
        type: string
        required: true
        minLength: 1
        literal: true
        description: Write a slot such as {meter}, and give its value in `params`.
      params: { type: object }
      body: { required: true }
      content_type: { type: string, maxLength: 255, pattern: "^[ -~]+$" }
      retain: { type: boolean, default: false }
    errors:
      # MQTT 5's reason codes. From 128 on, each is a definite no.
      1xx: fatal
      128: retryable # unspecified
      136: retryable # server unavailable
      137: retryable # server busy
      145: retryable # packet identifier in use
      151: retryable # quota exceeded
      159: retryable # connection rate exceeded
    effects: write
triggers:
  subscribe:
    kind: subscription
    title: A message on a topic
    input:
      topic: { type: string, required: true, minLength: 1, maxLength: 1000 }
      client_id: { type: string, minLength: 1, maxLength: 255 }
      session_expiry: { type: integer, minimum: 1, maximum: 4294967295, default: 4294967295, description: In seconds. }
      retained: { type: boolean, default: false }
      content_type: { type: string, default: application/json, description: For messages that name none. }
