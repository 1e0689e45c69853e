binding: 1
connector: depot
kind: http
base_url: https://depot.example
actions:
  note: { method: POST, path: "/{{ connection.region }}/note" }
triggers:
  moved:
    path: /moves
    query: { after: "{{ watermark }}", site: "{{ input.site }}" }
    watermark: last(items).id
