"""Defines the macros that come with dbt, with the meaning that they have on DuckDB."""

_TYPES = {
    "string": "TEXT",
    "timestamp": "timestamp",
    "float": "float",
    "numeric": "numeric(28,6)",
    "bigint": "bigint",
    "int": "integer",
    "boolean": "boolean",
}

# Each signature, with its template.
MACROS = {
    **{f"type_{name}()": spelling for name, spelling in _TYPES.items()},
    "current_timestamp()": "now()",
    "current_timestamp_backcompat()": "CAST(now() AS TIMESTAMP)",
    "current_timestamp_in_utc_backcompat()": "timezone('UTC', now())",
    "equals(expr1, expr2)": "({{ expr1 }} = {{ expr2 }})",
    "except()": "EXCEPT",
    "intersect()": "INTERSECT",
    "any_value(expression)": "first({{ expression }})",
    "bool_or(expression)": "bool_or({{ expression }})",
    "cast(field, type)": "CAST({{ field }} AS {{ type }})",
    "safe_cast(field, type)": "TRY_CAST({{ field }} AS {{ type }})",
    "cast_bool_to_text(field)": "CAST({{ field }} AS TEXT)",
    "concat(fields)": "{{ fields | join(' || ') }}",
    "hash(field)": "md5(CAST({{ field }} AS TEXT))",
    "length(expression)": "length({{ expression }})",
    "position(substring_text, string_text)": "position({{ substring_text }} IN {{ string_text }})",
    "replace(field, old_chars, new_chars)": "replace({{ field }}, {{ old_chars }}, {{ new_chars }})",
    "right(string_text, length_expression)": "right({{ string_text }}, {{ length_expression }})",
    "split_part(string_text, delimiter_text, part_number)": (
        "string_split({{ string_text }}, {{ delimiter_text }})[{{ part_number }}]"
    ),
    "string_literal(value)": "'{{ value }}'",
    "escape_single_quotes(expression)": """{{ expression | replace("'", "''") }}""",
    "array_append(array, new_element)": "list_append({{ array }}, {{ new_element }})",
    "array_concat(array_1, array_2)": "list_concat({{ array_1 }}, {{ array_2 }})",
    "array_construct(inputs=[], data_type='integer')": (
        "[{{ inputs | join(', ') }}]{% if not inputs %}::{{ data_type }}[]{% endif %}"
    ),
    "listagg(measure, delimiter_text=\"','\", order_by_clause=none, limit_num=none)": (
        "{% if limit_num %}list_aggregate(list({{ measure }} {{ order_by_clause or '' }})[:{{ limit_num }}],"
        " 'string_agg', {{ delimiter_text }})"
        "{% else %}string_agg({{ measure }}, {{ delimiter_text }} {{ order_by_clause or '' }}){% endif %}"
    ),
    "date(year, month, day)": "make_date({{ year }}, {{ month }}, {{ day }})",
    "date_trunc(datepart, date)": "date_trunc('{{ datepart }}', {{ date }})",
    "dateadd(datepart, interval, from_date_or_timestamp)": (
        "({{ from_date_or_timestamp }} + CAST({{ interval }} AS BIGINT) * INTERVAL 1 {{ datepart }})"
    ),
    "datediff(first_date, second_date, datepart)": (  # a week starts on Sunday
        "{% if datepart == 'week' %}(date_diff('day', date_trunc('week', {{ first_date }}::TIMESTAMP + INTERVAL 1 DAY),"
        " date_trunc('week', {{ second_date }}::TIMESTAMP + INTERVAL 1 DAY)) // 7)"
        "{% else %}date_diff('{{ datepart }}', {{ first_date }}::TIMESTAMP, {{ second_date }}::TIMESTAMP){% endif %}"
    ),
    "last_day(date, datepart)": (
        "CAST(date_trunc('{{ datepart }}', {{ date }}) + INTERVAL 1 {{ datepart }} - INTERVAL 1 DAY AS DATE)"
    ),
    "generate_series(upper_bound)": "SELECT unnest(generate_series(1, {{ upper_bound }})) AS generated_number",
    # dbt counts the periods as it compiles. Here the query does, so that the spine follows the clock and the rows.
    "date_spine(datepart, start_date, end_date)": (
        "SELECT date_{{ datepart }} FROM (\n"
        "SELECT {{ dbt.dateadd(datepart, 'periods.passed', start_date) }} AS date_{{ datepart }}\n"
        "FROM (SELECT unnest(range({{ dbt.datediff(start_date, end_date, datepart) }})) AS passed) AS periods\n"
        ") WHERE date_{{ datepart }} <= {{ end_date }}"
    ),
    "test_not_null(model, column_name)": "SELECT * FROM {{ model }} WHERE {{ column_name }} IS NULL",
    "test_unique(model, column_name)": (
        "SELECT {{ column_name }}, count(*) AS copies FROM {{ model }}\n"
        "WHERE {{ column_name }} IS NOT NULL GROUP BY 1 HAVING count(*) > 1"
    ),
    "test_accepted_values(model, column_name, values, quote=true)": (
        "{% set mark = \"'\" if quote else '' %}SELECT DISTINCT {{ column_name }} FROM {{ model }}\n"
        "WHERE {{ column_name }} NOT IN ({{ mark }}{{ values | join(mark ~ ', ' ~ mark) }}{{ mark }})"
    ),
    "test_relationships(model, column_name, to, field)": (
        "SELECT * FROM (SELECT {{ column_name }} FROM {{ model }}) AS child(orphan)\n"
        "ANTI JOIN (SELECT {{ field }} FROM {{ to }}) AS parent(known) ON orphan = known\nWHERE orphan IS NOT NULL"
    ),
}

# The macros of packages that the one of the same name above replaces.
REPLACED = {("dbt_utils", "date_spine"), ("dbt_date", "date_spine")}
