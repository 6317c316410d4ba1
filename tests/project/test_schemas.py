import json
import tomllib

import pytest
from jsonschema import Draft202012Validator

from flowlets.ops.registry import OPS
from flowlets.project.bundled import STARTERS, folder

FILES = {
    "project": "*/flowlets.toml",
    "source": "*/sources/*.toml",
    "pipeline": "*/pipelines/*.toml",
    "flowlet": "*/flowlets/*/v*.toml",
    "fragment": "*/fragments/*/v*.toml",
}


def errors(lab, kind, *texts):
    schema = json.loads(lab.cli("schema", kind).stdout)
    Draft202012Validator.check_schema(schema)
    tables = [json.loads(json.dumps(tomllib.loads(text), default=str)) for text in texts]
    return [error.message for table in tables for error in Draft202012Validator(schema).iter_errors(table)]


@pytest.mark.parametrize("kind", FILES)
def test_the_samples_fit(lab, kind):
    texts = [path.read_text() for path in folder("sample_projects").glob(FILES[kind])]
    assert texts
    assert errors(lab, kind, *texts) == []


def test_the_starters_and_every_op_fit(lab):
    examples = [f'name = "x"\nops = [{{ op = "{kind}", {op.example.op} }}]' for kind, op in OPS.items()]
    assert errors(lab, "flowlet", *examples, *(path.read_text() for path in STARTERS.glob("*.toml"))) == []


@pytest.mark.parametrize("op", ['op = "fliter"', 'op = "filter", were = "a"', 'op = "limit", rows = "many"'])
def test_a_mistake_does_not(lab, op):
    assert errors(lab, "pipeline", f'[[steps]]\nname = "s"\nops = [{{ {op} }}]')
