package: 1
namespace: tax
version: 1.0.0
filters:
  vat: "(net) => net * 0.19"
