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
---
name: gaps
cols:
  id: UInt32
  g: String
  i: Int32
  ni: Nullable(Int32)
  day: Date
  level: Enum8('low' = 1, 'high' = 2)
  a: Array(Int32)
  na: Array(Nullable(Int32))
  aa: Array(Array(Nullable(String)))
  nm: Map(String, Nullable(Int32))
  tp: Tuple(x Int32, y Nullable(String))
  ta: Array(Tuple(x Int32, y Nullable(String)))
  ea: Array(Enum8('low' = 1, 'high' = 2))
  m: Map(String, Int32)
