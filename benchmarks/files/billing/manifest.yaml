manifest: 1
connector: billing
version: 1.0.0
actions:
  ingest:
    input:
      meter: { type: string, required: true }
      kwh: { type: number, required: true, minimum: 0 }
      owner: { type: string, required: true, maxLength: 200 }
    output:
      ok: { type: boolean, required: true }
    validated_output: true
