import pytest

from flowlets.model.errors import NotFound
from flowlets.project.graph import Node


def sql(lab, name, query, head=""):
    lab.pipeline(name, f'{head}\n[[steps]]\nname = "s"\nsql = "{query}"\n')


def inputs(lab, pipeline):
    return sorted(map(str, lab.project.graph().inputs(Node("pipeline", pipeline))))


@pytest.fixture
def shop(lab):
    lab.table("orders", "id\n1\n")
    lab.table("people", "id\n1\n")
    sql(lab, "clean", "SELECT * FROM ORDERS", 'publish = "tidy"')
    sql(lab, "add_up", "SELECT * FROM tidy JOIN people USING (id)", 'to = "totals"')
    sql(lab, "a_report", "WITH people AS (FROM totals) FROM people")
    return lab


def test_edges_pass_through_endpoints_and_targets(shop):
    graph = shop.project.graph()
    assert [node.name for node in graph.downstream(Node("source", "orders"))] == [
        "clean",
        "add_up",
        "totals",
        "a_report",
    ]
    assert inputs(shop, "a_report") == ["sources/totals"]
    assert graph.cycle() == []


@pytest.mark.parametrize(
    ("selectors", "names"),
    [
        (["totals"], "add_up totals"),
        (["+tidy"], "orders clean"),
        (["people+"], "people add_up totals a_report"),
        (["pipelines/add_up", "clean"], "clean add_up"),
        ([], "orders people clean add_up totals a_report"),
    ],
)
def test_selectors_give_nodes_in_dependency_order(shop, selectors, names):
    assert " ".join(node.name for node in shop.project.graph().select(selectors)) == names


def test_an_unknown_selector_suggests_a_name(shop):
    with pytest.raises(NotFound, match="did you mean 'orders'"):
        shop.project.graph().select(["+ordres"])


def test_a_name_that_holds_a_param_has_every_edge_that_it_could(shop):
    head = 'params = [{ name = "which", type = "string", default = "ders" }]'
    shop.pipeline("any", f'{head}\n[[steps]]\nname = "s"\nfrom = "or${{which}}"\nops = []\n')
    assert inputs(shop, "any") == ["sources/orders"]


def test_a_cycle_is_found_and_still_has_an_order(shop):
    sql(shop, "clean", "SELECT * FROM totals", 'publish = "tidy"')
    graph = shop.project.graph()
    assert {node.name for node in graph.cycle()} == {"clean", "add_up", "totals"}
    assert len(graph.select([])) == 6


def test_a_broken_file_still_writes_its_target(shop):
    shop.edit("pipelines/add_up.toml", "[[steps]]", "[[steps")
    assert shop.project.graph().writer_of("totals") == "add_up"
