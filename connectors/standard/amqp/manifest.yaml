manifest: 1
connector: amqp
version: 1.0.0
title: AMQP 0-9-1
description: Publishes to and consumes from a broker such as RabbitMQ.
connection:
  host: { type: string, required: true, prompt: Host }
  port: { type: integer, prompt: Port, description: "5671, or 5672 without TLS." }
  vhost: { type: string, default: /, prompt: Virtual host }
  user: { type: string, required: true, prompt: User }
  password: { type: string, required: true, sensitive: true, prompt: Password }
  tls: { type: string, enum: [verify, none], default: verify, prompt: TLS }
  client_cert: { type: string, sensitive: true, prompt: Client certificate, description: In PEM form. }
  client_key: { type: string, sensitive: true, prompt: Its private key, description: In PEM form with no passphrase. }
actions:
  publish:
    title: Publish a message
    input:
      exchange: { type: string, default: "", literal: true, pattern: "^[A-Za-z0-9_.:@#,/+ -]{0,127}$" }
      routing_key:
        type: string
        default: ""
        literal: true
        description: Write a slot such as {region}, and give its value in `params`.
      params: { type: object }
      body: { required: true }
      content_type: { type: string }
      headers: { type: object, additionalProperties: { type: [string, integer, boolean, "null"] } }
      message_id: { type: [string, integer] }
      correlation_id: { type: [string, integer] }
      reply_to: { type: string }
      type: { type: string }
    output:
      message_id: { type: string, required: true }
    errors:
      312: fatal # no queue took it
      403: fatal
      404: fatal
      406: fatal # such as too large
      nack: retryable
    effects: write
triggers:
  subscribe:
    kind: subscription
    title: A message in a queue
    input:
      queue: { type: string, required: true, minLength: 1, maxLength: 255 }
      prefetch: { type: integer, minimum: 1, maximum: 1024, default: 512 }
      content_type: { type: string, default: application/json, description: For messages that name none. }
      deduplicate: { type: boolean, default: true }
