manifest: 1
connector: smtp
version: 1.0.0
title: Mail
connection:
  host: { type: string, required: true, pattern: "^[A-Za-z0-9_.:-]+$", prompt: Host }
  port: { type: integer, pattern: "^[1-9][0-9]{0,4}$", prompt: Port, description: "587, 465 or 25, by the kind of TLS." }
  tls: { type: string, enum: [starttls, implicit, none], default: starttls, prompt: TLS }
  client_cert: { type: string, sensitive: true, prompt: Client certificate, description: In PEM form. }
  client_key: { type: string, sensitive: true, prompt: Its private key, description: In PEM form with no passphrase. }
  user: { type: string, prompt: User }
  password: { type: string, sensitive: true, prompt: Password }
  from: { type: string, prompt: Sender, description: For mail that names none. }
  pool_size: { type: integer, default: 3, pattern: "^[1-9][0-9]{0,2}$", prompt: Sessions for each process }
schemas:
  address: { type: string, maxLength: 500 }
  addresses: { type: [string, array], maxLength: 500, maxItems: 100, items: { $ref: "#/schemas/address" } }
actions:
  send:
    title: Send a mail
    input:
      from: { $ref: "#/schemas/address" }
      to: { $ref: "#/schemas/addresses" }
      cc: { $ref: "#/schemas/addresses" }
      bcc: { $ref: "#/schemas/addresses" }
      reply_to: { $ref: "#/schemas/addresses" }
      subject: { type: [string, number], required: true, maxLength: 2000 }
      text: { type: string }
      html: { type: string, contentMediaType: text/html }
      headers:
        type: object
        maxProperties: 50
        propertyNames:
          pattern: "^([Xx]-[A-Za-z0-9-]{1,60}|List-[A-Za-z-]{1,60}|In-Reply-To|References|Auto-Submitted|Importance)$"
        additionalProperties: { type: [string, number, "null"], maxLength: 2000 }
      attachments:
        type: array
        maxItems: 100
        items:
          type: object
          additionalProperties: false
          properties:
            name: { type: string, required: true, minLength: 1, maxLength: 255 }
            content: { required: true }
            content_type: { type: string, maxLength: 200 }
    output:
      message_id: { type: string, required: true }
      reply: { type: string, required: true }
    errors: { 4xx: retryable, 5xx: fatal }
