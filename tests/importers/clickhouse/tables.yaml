name: t
cols:
  id: UInt32
  page: LowCardinality(String)
  ms: Nullable(UInt32)
  n: Int32
  price: Decimal(10, 2)
  ratio: Float64
  ts: DateTime
  fine: DateTime64(3)
  day: Date
  doc: String
  tags: Array(String)
  level: Enum8('low' = 1, 'high' = 2)
  ok: Bool
  note: Nullable(String)
---
name: pages
cols:
  page: String
  title: String
  weight: UInt8
  since: Date
  extra: Nullable(Int32)
