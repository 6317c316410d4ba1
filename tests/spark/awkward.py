"""Values on which engines disagree, and a use of everything that carries over."""

import itertools

import duckdb
import tomli_w

from flowlets.model.names import quote_text

# fmt: off
COLUMNS = {
    "s": ("VARCHAR", [
        "", " a b ", "Straße ﬁ ᾀ İΣ ΑΣ", "a😀b", "é,à,,한", "it's \\ \"q\" $1 ${x}", "line\nbreak\n", "\t\u00a0x\u00a0", "abc",
        "ABC_12-x", "null", "a%b", "bb", "x\x0by"]),
    "n": ("VARCHAR", [
        "1.5", "2.5", "-2.5", "1e2", "0x1F", "1_000", " 7 ", "+7", ".5", "5.", "", "-", "1d", "inf", "NaN", "true", "T", " true",
        "no", "99999999999", "١٢", "0b11", "1.005"]),
    "w": ("VARCHAR", [
        "2024-1-5", "2024/01/05", "2024-01-05x", "2024-01-05T10", "2024-01-05 10:00", "2024-01-05 24:00:00", "2024-01",
        "2024-01-05 10:00:60", "2024-01-05 10:00:00.1234567", "2024-01-05 23:30:00-0230", "2024-01-05 23:30:00Z", "24-01-05",
        "2024-01-05 23:30:00 Asia/Tokyo", "2024-01-05 23:30:00 foo", "2024-10-27 02:30:00", "2024-03-31 02:30:00", "2024-01-05 ",
        "2024-02-30", "5.1.2024", "31.02.2024", "5  jan 69 12:05 AM", "10:00:01.50", "7:05"]),
    "j": ("VARCHAR", [
        '{"a":1.10}', '{"a":12345678.5}', '{"a":1e21,"b c":[1e-7]}', '{"a":123456789012345678901234}', '{"a":null}', "[]", '"a"',
        '{"a":[1, 2.50, "é\\n=", {"k":true}]}', '{"a":1,"a":2}', '{"a":"null",}', '{"a":"=x\\"y="}', '{"a":-3}', '{"a":""}',
        '{"a":0.12345678901234567890}', '{"a":NaN}']),
    "i": ("INTEGER", [0, 1, -1, 2, -7, 3, 15, -25]),
    "b": ("BIGINT", [0, 5, -5, 2**53 + 1, -(2**40), 1, 7, 1704067200000]),
    "d": ("DECIMAL(38,3)", ["1.005", "-1.005", "0", "2.5", "-2.5", "12345678901.125", "0.001", "100", "0.285"]),
    "m": ("DECIMAL(9,2)", ["1.01", "1.04", "-0.5", "0", "9999999.99"]),
    "f": ("DOUBLE", [
        "0", "-0.0", "1.005", "2.5", "-0.5", "1e15", "1e16", "2e23", "0.0001", "1e-5", "nan", "inf", "-inf", "0.1", "12345678.9",
        "0.30000000000000004", "5e-324"]),
    "g": ("DOUBLE", ["0.25", "1", "0.125", "0.7", "0.5"]),
    "flag": ("BOOLEAN", [True, False]),
    "day": ("DATE", ["2024-01-31", "2024-02-29", "1969-12-31", "2021-01-03", "1500-03-01", "2024-12-30"]),
    "ts": ("TIMESTAMP", [
        "2024-03-31 02:30:00", "2024-10-27 02:30:00", "1969-12-31 23:59:59.9995", "2024-01-31 12:00:00.5", "2024-01-01"]),
    "tz": ("TIMESTAMPTZ", [
        "2024-10-27 00:30:00+00", "2024-10-27 01:30:00+00", "2024-03-30 01:30:00+00", "2023-12-31 23:30:00.25+00",
        "1960-06-01 00:00:00+00", "2024-10-26 00:30:00+00"]),
    "clock": ("TIME", ["10:00:01.5", "00:00:00", "23:59:59"]),
    "l": ("VARCHAR[]", ["[]", "[NULL]", "[b, NULL, a]", "['a,b', '', ' x', 'null']", "[b]", "[b, a]"]),
    "st": ('STRUCT(x INTEGER, "y z" VARCHAR)', ["{x: 1, 'y z': 'a:b'}", "{x: NULL, 'y z': NULL}", "{x: 1, 'y z': NULL}"]),
}

EXPRESSIONS = {
    "text": r"""length(s); len(s); char_length(s); character_length(s); strlen(s); lower(s); lcase(s); upper(s); ucase(s); trim(s);
        ltrim(s); rtrim(s); trim(s, 'a '); ltrim(s, ''); rtrim(s, 'bc'); trim(LEADING 'a' FROM s); starts_with(s, 'a');
        prefix(s, ''); ends_with(s, 'b'); suffix(s, n); contains(s, '😀'); strpos(s, 'b'); instr(s, ''); position('b' IN s);
        replace(s, 'b', '$1\'); replace(s, '', 'x'); translate(s, 'ab😀', 'x'); repeat(s, i); lpad(s, i, 'xy'); rpad(s, i, '😀');
        left(s, i); right(s, i); substr(s, i); substr(s, i, 2); substr(s, 2, i); substr(s, i, i); substring(s FROM 2 FOR 1);
        substring(s, 0, 2); ascii(s); chr(128512 + i); chr(65); s IN l;
        levenshtein(s, 'abé'); editdist3(s, n); md5(s); sha1(s); sha256(s); strip_accents(s);
        concat(s, i, NULL, d); concat_ws('-', s, n, i); concat_ws(s, 'a', 'b'); s || i || flag; string_split(s, ',');
        str_split(s, ''); string_to_array(s, '.'); split(s, '\'); split_part(s, ',', i); length(CAST(uuid() AS VARCHAR));
        gen_random_uuid() IS NULL; s LIKE '%\%'; s NOT LIKE 'a_b'; s ILIKE 'abc%'; s LIKE 'a!%_' ESCAPE '!'; s LIKE '%break_';
        s < 'a'; s IN ('abc', NULL); s NOT IN ('', 'bb'); s BETWEEN 'A' AND 'b'; s.upper(); '${x} `'' raise_error(' || s""",
    "patterns": r"""regexp_matches(s, 'k$'); regexp_matches(s, '(?m)k$'); regexp_matches(s, 'E.B', 'is'); regexp_matches(s, '\bStra\b');
        regexp_matches(s, 'x\sy'); regexp_matches(s, '[[:upper:]]{3}'); regexp_matches(s, '(?i)É'); regexp_matches(s, '^\pL+$');
        regexp_matches(s, '\p{Greek}'); regexp_matches(s, '[[&&$]{'); regexp_matches(s, '\Q$1\E'); regexp_matches(s, '$1', 'l');
        regexp_matches(s, '[^\w\s-]'); regexp_matches(s, '[_-a]'); regexp_matches(s, '\x{1F600}|\101'); regexp_full_match(s, 'a|a.c');
        s SIMILAR TO 'a.*'; s ~ 'b'; regexp_replace(s, 'b*', '-', 'g'); regexp_replace(s, 'b*', '-'); regexp_replace(s, 'b', '[\0]');
        regexp_replace(s, '(?P<one>a)|(b)', '\21$\1\\', 'g'); regexp_replace(s, '^\s*|\s*$', '|', 'g'); regexp_replace(s, '$', '!');
        regexp_replace(s, '(?m)^', '>', 'g'); regexp_extract(s, '(x)?(b+)', 1); regexp_extract(s, '\d+');
        regexp_split_to_array(s, '[ ,]+'); string_split_regex(s, 'b');
        regexp_extract_all(s, '\w+');
        regexp_extract_all(s, '(\w)(\w)', 2); regexp_extract_all(s, 'b*'); list_extract(regexp_extract_all(s, '(a)?(b*)', 1), 1);
        list_extract(regexp_extract_all(s, 'x|(b*)', 1), 1); list_extract(regexp_extract_all(s, '(a)?(b+)(c*)', ['x', 'y', 'z']), 1)""",
    "numbers": """i + b; i - d; d * m; d * d * 1.5; m + 0.001; i * 2; -i; -d; b / i; d / m; f / i; f / g; b // i; d // i; b % i; d % m;
        f % 2; mod(i, 2); i & 6; i | 8; g ** 2; divide(d, m, 2); divide(d, 3, 18); divide(b, i, 0); divide(g, 3, 4); abs(i); abs(d);
        abs(f); sign(d); sign(f); floor(d); ceil(d); ceiling(f); floor(f); floor(i); round(d); round(d, 2); round(d, -1); round(i, -1);
        round(f); round(f, 2); round(f, i); round(m, 5); trunc(d); trunc(f); sqrt(g); sqrt(f); ln(f); log10(i); log2(f);
        pow(i, f); asin(f); exp(f); pow(g, i); power(2, 10); ln(g); log(g); log10(g);
        log2(g); exp(g); cbrt(d); sin(g); cos(g); tan(g); asin(g); acos(g); atan(f); atan2(g, i); degrees(g); radians(g); pi();
        random() < 1; isnan(f); isinf(f); isfinite(f); greatest(i, d, NULL); least(s, n); greatest(f, 1); coalesce(i, d); ifnull(s, 'x');
        nullif(i, 1); nullif(d, m); nullif(s, ''); nullif(f, 0); if(flag, i, m); CASE i WHEN 1 THEN 'a' END; d = m; d > b; f > 1e300; f = f;
        i = '1'; i IS DISTINCT FROM b; d IS NOT DISTINCT FROM m; i IN (1, 2.5, NULL); d BETWEEN -1 AND m; NOT flag OR i > 0 AND b > 0;
        flag IS TRUE; flag IS NOT FALSE; s IS NOT NULL; CASE WHEN i > 99 THEN error('never') ELSE i END; NULL; i + NULL""",
    "precedence": """i = b IS NULL; -i ** 2; -2 ** 2; 2 ** 3 ** 2; i * 2 ** 2; i + 1 || s; s || i + 1; i & 6 + 1; i | 1 & 2;
        7 // 2 * i; i * 3 % 2; i + 5 % 3; 6 / 2 // 2; NOT i IS NULL; NOT i = 1; j ->> 'a' = '1'; s || 'b' LIKE '%bb';
        i BETWEEN 0 AND 1 + 1 AND flag; i + 1 IN (2) = flag; i IS DISTINCT FROM b + 1; i IS DISTINCT FROM b IS NULL; - - i;
        tz AT TIME ZONE 'UTC' + INTERVAL 1 DAY; j ->> 'a' || 'x'; flag = s LIKE 'a%'""",
    "casts": """f::VARCHAR; TRY_CAST(f AS FLOAT)::VARCHAR; d::VARCHAR; day::VARCHAR; ts::VARCHAR;
        tz::VARCHAR; flag::VARCHAR; l::VARCHAR; st::VARCHAR; [ts]::VARCHAR; [s]::VARCHAR; TRY_CAST(g AS DECIMAL(3,3))::VARCHAR;
        TRY_CAST(n AS INTEGER); TRY_CAST(n AS UTINYINT); TRY_CAST(n AS DECIMAL(9,2)); TRY_CAST(n AS DOUBLE); TRY_CAST(n AS BOOLEAN);
        TRY_CAST(w AS DATE); TRY_CAST(w AS TIMESTAMP); TRY_CAST(w AS TIMESTAMPTZ); TRY_CAST(n AS TIME); TRY_CAST(f AS BIGINT);
        TRY_CAST(f AS DECIMAL(18,2)); TRY_CAST(d AS INTEGER); TRY_CAST(b AS SMALLINT); d::DECIMAL(20,2); d::DOUBLE; i::BOOLEAN;
        flag::INTEGER; b::HUGEINT; ts::DATE; tz::DATE; ts::TIMESTAMPTZ; day::TIMESTAMPTZ; tz::TIMESTAMP; ts::TIME; [i]::VARCHAR[];
        TRY_CAST(md5(s) AS UUID); TRY_CAST(s AS JSON); st::STRUCT(x DOUBLE, "y z" VARCHAR); clock::VARCHAR::TIME; DATE '2024-01-05'""",
    "times": """year(tz); isoyear(day); quarter(ts); month(tz); week(day); weekofyear(ts); day(tz); dayofmonth(day); dayofyear(day);
        dayofweek(day); weekday(ts); isodow(day); hour(tz); hour(ts); minute(ts); second(ts); millisecond(ts); microsecond(ts); hour(clock);
        minute(clock); second(clock); dayname(tz); monthname(day); last_day(ts); date(tz); make_date(2024, 2, 29); make_timestamp(b);
        make_timestamp(2024, 1, 2, 3, 4, 5.5); epoch_ms(i); to_timestamp(m); epoch(tz); epoch(day); epoch_ms(ts); epoch_us(tz);
        extract(dow FROM ts); date_part('epoch', ts); datepart('years', day); date_trunc('month', tz); date_trunc('week', day);
        date_trunc('hour', ts); date_trunc('hour', tz); datetrunc('day', tz); date_diff('day', day, ts); date_diff('month', ts, day);
        date_diff('hour', ts, day); date_diff('week', day, ts); datediff('year', tz, ts); date_diff('day', tz, ts);
        date_diff('minute', tz, ts); date_diff('hour', ts, tz); day + i; day - 1; day - DATE '2024-01-01'; day + INTERVAL 1 MONTH;
        ts - INTERVAL '1 day 2 hours'; tz + INTERVAL 1 DAY; tz + INTERVAL 24 HOUR;
        tz - INTERVAL '1 month 1 day 1 hour'; ts + INTERVAL (i) MINUTE; ts + i * INTERVAL 1 WEEK;
        date_add(day, INTERVAL 1 YEAR); epoch(ts - day); ts - day > INTERVAL 1 MONTH; day(ts - day); hour(ts - day); minute(ts - day);
        epoch(INTERVAL 13 MONTH); ts + to_years(i) + to_months(i); ts + to_weeks(i) + to_days(i); ts + to_hours(i) + to_minutes(i);
        ts + to_seconds(i); time_bucket(INTERVAL 7 HOUR, ts); time_bucket(INTERVAL 1 WEEK, day); time_bucket(INTERVAL 15 MINUTE, tz);
        tz AT TIME ZONE 'Asia/Kolkata'; timezone('Europe/Paris', ts); ts < tz; day = ts; day >= '2024-02-01'; clock > '10:00';
        strftime(ts, '%Y-%m-%d''T''%H:%M:%S.%f %%'); strftime(tz, '%a %-d %b %y %I%p %z'); strftime('%A %B %j %G-%V-%u %w', day);
        try_strptime(w, '%d.%m.%Y'); try_strptime(w, '%d %b %y %I:%M %p'); try_strptime(w, '%Y-%m-%d %H:%M:%S%z');
        try_strptime(w, '%H:%M:%S.%f'); strptime('20240105', '%Y%m%d'); now() > tz; get_current_timestamp() = transaction_timestamp();
        today() = current_date; localtimestamp = current_localtimestamp(); ts + INTERVAL '5 minutes 2 secs';
        current_date() > day; current_timestamp = now()""",
    "lists": """len(l); array_length(l); l[1]; l[i]; list_extract(l, -1); list_element(l, 0); array_extract(l, 9); l[2:]; list_slice(l, i, 2);
        array_slice(l, 1, i); list_reverse(l); array_reverse(l); range(i); range(i, 3); generate_series(1, i); list_value(i, d); [s, NULL];
        array_to_string(l, '|'); list_contains(l, 'a'); array_contains([i], 1); list_has(l, s); array_has(l, ''); contains(l, 'b');
        list_concat(l, [s]); list_cat(l, l); array_concat(l, l); l || [s]; list_sort(l); array_sort([i, 1]); list_sum([i, b]); list_sum([d]); list_min(l);
        list_max(l);
        list_transform(l, lambda x: upper(x) || s); list_apply([st], lambda x: x.x + 1); list_filter(l, lambda s: s <> 'a'); l < ['b', 'a'];
        l = l; st.x; st['y z']; {a: i, 'b c': [s]}; struct_pack(a := d); st = {x: 1, 'y z': NULL}""",
    "json": """json_valid(j); json_valid(s); json_valid(n); json_valid(j || ' x'); json_valid(j || ',"b":1'); j ->> 'a';
        json_extract_string(j, '$.a[3].k'); json_extract_path_text(j, '$."b c"'); json_extract(j, '$.a'); j -> 'a' ->> 1; json_extract_path(j, '$');
        json_type(j); json_type(j, '$.a');
        json_array_length(j, '$.a'); to_json(l); to_json(st); to_json([ts]); to_json({f: g, b: flag, s: s}); to_json([f]); to_json([d])""",
}

MEASURES = """count(*); count(s); count(DISTINCT i); count_star(); count_if(flag); countif(i > 0); sum(flag); sum(i); sum(b); sum(d);
    sum(DISTINCT i); sum(g); fsum(g); sumkahan(g); kahan_sum(g); sum(i) FILTER (WHERE i > 2); avg(d); mean(g); avg(i); stddev(g);
    stddev_samp(d); stddev_pop(i); variance(g); var_samp(i); var_pop(m); covar_pop(g, i); covar_samp(g, i); bool_and(flag); bool_or(flag);
    min(s); max(f); min(l); max(st); max(tz); first(s); arbitrary(i); last(s); any_value(s); first(i ORDER BY s DESC);
    last(s ORDER BY f DESC NULLS FIRST); first(s ORDER BY day DESC, flag DESC); arg_min(s, i); argmin(n, d); min_by(i, s); arg_max(s, i);
    argmax(i, s); max_by(s, f); arg_min_null(s, i); arg_max_null(s, ts); list(s); array_agg(DISTINCT i); list(i) FILTER (WHERE i > 99);
    string_agg(s, '|'); group_concat(i); listagg(s, '' ORDER BY s DESC); median(i); median(m); median(g);
    median(-d); median(-m); quantile_cont(d, 0.95); quantile_cont(-d, 0.33); quantile_cont(m, 0.41);
    corr(g, i); corr(g, 1); count(DISTINCT (flag, i)); percentile_cont(0.2) WITHIN GROUP (ORDER BY g);
    quantile_cont(g, 0.3); quantile_disc(d, 0.3); quantile(s, 0.9); max(d) - min(d) + count(*)"""

WINDOWS = """row_number(); rank(); dense_rank(); percent_rank(); cume_dist(); ntile(3); lag(s); lead(d, 2, 0); lag(s IGNORE NULLS);
    first_value(s); last_value(s IGNORE NULLS); nth_value(s, 2); sum(d); avg(b); count(*) FILTER (WHERE i > 0); count(DISTINCT i);
    first(s); last(s); last(s) FILTER (WHERE i > 0); arg_max(s, i); list(i); string_agg(s, ','); median(m); max(s); g / sum(g)"""
# fmt: on


def listed(text):
    return [" ".join(each.split()) for each in text.split(";")]


def lay_out(lab, steps):
    """The source `t` has each column's values and NULL, again and again, so that they meet in many pairs."""
    cells = [
        itertools.cycle(
            [f"CAST({'NULL' if each is None else quote_text(str(each))} AS {to})" for each in [*values, None]]
        )
        for to, values in COLUMNS.values()
    ]
    rows = ", ".join(f"({number}, {', '.join(map(next, cells))})" for number in range(60))
    file = lab.write("t.parquet", "")
    duckdb.connect().execute(f"COPY (FROM (VALUES {rows}) AS t(id, {', '.join(COLUMNS)})) TO {quote_text(str(file))}")
    lab.write("sources/t.toml", 'path = "t.parquet"')
    lab.write("flowlets.toml", 'format = 1\ntimezone = "Europe/Berlin"')
    lab.pipeline("p", tomli_w.dumps({"steps": steps}).replace("${", "$${"))


def ops(*listed_ops):
    return [{"name": "s", "from": "t", "ops": list(listed_ops)}]


def derived(expressions):
    """Each column is named after its expression."""
    measures = {f"= {each}": each for each in expressions}
    return ops(*({"op": "derive", "column": name, "expr": each} for name, each in measures.items()))
