binding: 1
connector: parcels
kind: http
base_url: "https://{{ connection.region }}.parcels.example"
actions:
  book: { method: POST, path: /v1/parcels }
  track: { method: GET, path: "/v1/parcels/{{ input.id }}", result: $.data }
triggers:
  changed:
    path: /v1/changes
    query: { after: "{{ watermark }}", state: "{{ input.state }}" }
    items: $.data
    watermark: $.cursor
    more: $.has_more
fixtures:
  - action: track
    input: { id: P/1 }
    request: { method: GET, url: "https://eu.parcels.example/v1/parcels/P%2F1" }
    reply: { data: { id: P/1, state: moving } }
    output: { id: P/1, state: moving }
