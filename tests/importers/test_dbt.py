MODEL = """{{ config(
    materialized='table', tags=['daily']
) }}
with orders as (
    select * from {{ ref('orders') }} where (total > 7)
),
{# one row for each shop #}
shops as (select * from {{source("erp", "group")}})
select name, sum(total) as total from orders join shops using (shop) group by 1
"""


def test_a_dbt_model_reads_streams_by_name(lab, push):
    lab.table("orders", "shop,total\na,10\na,30\na,5\n")
    lab.table("group", "shop,name\na,Ulm\n")
    assert "config" in push(model__sql=MODEL)
    assert lab.rows("run", "model") == [["name", "total"], ["Ulm", 40]]
    assert lab.rows("run", "model", "--step", "shops")[1:] == [["a", "Ulm"]]


def test_a_ref_never_reads_a_cte(push):
    model = "with orders as (select 1 as id)\nselect * from {{ ref('orders') }}"
    assert "model.sql:2: the CTE 'orders' hides" in push(model__sql=model, fails=True)
