-- Queries in the style of dbt models, on the TPC-H tables. No tie can change their rows.

-- latest
WITH src AS (SELECT * FROM orders),
joined AS (SELECT src.*, c_name, c_mktsegment FROM src JOIN customer ON c_custkey = o_custkey),
ranked AS (SELECT *, row_number() OVER (PARTITION BY o_custkey ORDER BY o_orderkey DESC) AS place FROM joined)
SELECT c_mktsegment, o_orderstatus, count(*) AS customers, sum(o_totalprice) AS total
FROM ranked WHERE place = 1 GROUP BY 1, 2 ORDER BY 1, 2;

-- cohorts
WITH firsts AS (SELECT o_custkey, date_trunc('quarter', min(o_orderdate)) AS cohort FROM orders GROUP BY 1),
activity AS (
  SELECT cohort, date_diff('quarter', cohort, o_orderdate) AS age, o_custkey FROM orders JOIN firsts USING (o_custkey)
)
SELECT CAST(cohort AS DATE) AS cohort, age, count(DISTINCT o_custkey) AS active FROM activity GROUP BY 1, 2 ORDER BY 1, 2;

-- gaps
WITH lines AS (SELECT l_suppkey, l_shipdate, s_nationkey FROM lineitem JOIN supplier ON s_suppkey = l_suppkey WHERE l_shipmode = 'AIR'),
gaps AS (SELECT *, l_shipdate - lag(l_shipdate) OVER (PARTITION BY l_suppkey ORDER BY l_shipdate) AS days FROM lines)
SELECT n_name, max(days) AS longest, count_if(days > 90) AS long FROM gaps JOIN nation ON n_nationkey = s_nationkey
GROUP BY 1 ORDER BY 1;

-- running
WITH daily AS (SELECT l_shipdate, l_returnflag, sum(l_extendedprice) AS total FROM lineitem GROUP BY 1, 2),
smoothed AS (
  SELECT *, sum(total) OVER (PARTITION BY l_returnflag ORDER BY l_shipdate ROWS 27 PRECEDING) AS month FROM daily
)
SELECT * FROM smoothed WHERE day(l_shipdate) = 1 ORDER BY l_returnflag, l_shipdate;

-- baskets
WITH baskets AS (
  SELECT l_orderkey, string_agg(l_returnflag, '' ORDER BY l_linenumber) AS flags FROM lineitem
  WHERE l_orderkey < 1500000 GROUP BY 1
)
SELECT flags, count(*) AS n FROM baskets GROUP BY 1 ORDER BY n DESC, flags LIMIT 20;

-- attributes
WITH joined AS (SELECT * FROM orders JOIN customer ON c_custkey = o_custkey),
customers AS (
  SELECT o_custkey, any_value(c_name) AS name, any_value(c_nationkey) AS nation, sum(o_totalprice) AS total
  FROM joined GROUP BY 1
)
SELECT nation, max(name) AS name, sum(total) AS total FROM customers GROUP BY 1 ORDER BY 1;

-- events
WITH events AS (
  SELECT o_orderkey AS id, o_orderdate AS day, 'placed' AS kind FROM orders
  UNION ALL SELECT l_orderkey, l_shipdate, 'shipped' FROM lineitem WHERE l_linenumber = 1
),
spans AS (SELECT id, max(day) - min(day) AS days, arg_max(kind, day) AS last FROM events GROUP BY 1)
SELECT last, days // 10 AS tens, count(*) AS n FROM spans GROUP BY 1, 2 ORDER BY 1, 2;
