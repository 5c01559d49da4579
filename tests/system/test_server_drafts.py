"""What the server tells about a task that is still being written."""

import re

import yaml

from harness.server import PASSWORD


def test_a_draft_is_resolved_and_previewed_while_it_is_unfinished(root, source):
    source.execute('create table "a.b*${c}" (id int primary key); create table "a.bb${c}" (id int)')
    draft = {"sources": {"default": root.post("connections", name="shop", url=source.url)["id"]}}
    lake = root.post("lakes", name="lake")["id"]
    audited = root.get("audit")["total"]

    def preview(definition):
        return root.post("previews", draft=draft | {"definition": definition}, lenient=True, brief=True)

    odd = next(table for table in preview({})["tables"] if table["key"])
    assert (odd["table"], odd["pattern"], odd["columns"]) == ("a.b*${c}", 'public."a.b*$${c}"', [])
    assert [table["name"] for table in preview({"source": {"include": [odd["pattern"]]}})["tables"]] == [odd["name"]]
    misfit = preview({"tables": [{"match": odd["pattern"], "key": ["none"]}]})
    assert "none" in misfit["problem"]["message"]
    assert [table["name"] for table in misfit["tables"] if table["refuses"]] == [odd["name"]]

    rules = [{"match": ["a", "b"], "types": {}, "key": []}, {"match": "c", "types": {"n": "int", "m": "number"}}]
    for field, definition in {
        "definition.tables[1].types.m": {"tables": rules},
        "definition.source.include[1]": {"ddl": {"truncate": "stop"}, "source": {"include": ["a", "/(/"]}},
        "definition.runtime.threads": {"runtime": {"threads": 3}},
    }.items():
        assert root.post("drafts", draft=draft | {"definition": definition})["problem"]["field"] == field
    assert root.post("drafts", draft=draft | {"units": 0})["problem"]["field"] == "units"
    assert "line 2" in root.post("drafts", draft=draft, yaml="a: b\n c: d")["problem"]["message"]
    assert "yaml" not in root.post("drafts", draft=draft)

    steps = "[{mask: {column: c, method: hash, secret: pepper}}, {assign: {n: 9007199254740993}}]"
    text = f"tables: [{{match: t, steps: {steps}}}]"
    resolved = root.post("drafts", draft=draft | {"lake": lake, "verify": {"schedule": "0 3 * * *"}}, yaml=text)
    assert resolved["definition"]["tables"][0]["steps"][1] == {"assign": {"n": "9007199254740993"}}
    file = yaml.safe_load(resolved["yaml"])
    assert (file["name"], file["verify"]["schedule"]) == (resolved["name_in_lake"], "0 3 * * *")
    assert list(file) == ["name", "source", "target", "tables", "runtime", "verify"]
    assert "pepper" not in resolved["yaml"] and PASSWORD not in resolved["yaml"]
    assert root.get("audit")["total"] == audited

    rules = [{"match": "t", "steps": [{"assign": {"n": 1.0}}]}]
    saved = root.post("tasks", **draft, lake=lake, definition={"tables": rules})
    assert saved["definition"]["tables"][0]["steps"] == [{"assign": {"n": "1.0"}}]

    words = root.get("/task-words")
    assert words["system_fields"]["op"] == "_calve_op"
    keys = words["keys"]
    assert {"source.copy.rate", "source.format", "ddl.truncate"} <= set(keys) and "source.url" not in keys


def test_each_secret_of_a_file_has_its_own_variable(root):
    sources = {
        label: root.post("connections", name=f"c{n}", url=f"postgres://u@127.0.0.1:1/d{n}", password="p@ss")["id"]
        for n, label in enumerate(["eu-1", "eu_1", "eu_1_2", "East", "east"])
    }
    mask = {"mask": {"column": "c", "method": "hash", "secret": "${PASSWORD_EAST}"}}
    draft = {
        "sources": sources,
        "lake": root.post("lakes", name="lake")["id"],
        "definition": {"tables": [{"match": "t", "steps": [mask]}]},
        "secrets": {"PASSWORD_EAST": "pepper"},
    }
    text = root.post("drafts", draft=draft)["yaml"]
    assert len(set(re.findall(r"\$\{(\w+)}", text))) == 6
    assert "percent-encode" in text and len(yaml.safe_load(text)["source"]["urls"]) == 5


def test_a_small_draft_cannot_become_a_huge_job(root):
    draft = {"sources": {"default": root.post("connections", name="shop", url="postgres://u@127.0.0.1:1/d")["id"]}}
    for complaint, text in {
        "aliases": f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 1000}]",
        "nested": "[" * 500_000,
        "anchors": "".join(f"- &a{n} x\n" for n in range(2000)),
    }.items():
        assert complaint in root.post("drafts", draft=draft, yaml=text)["problem"]["message"]

    masks = [{"mask": {"secret": str(n)}} for n in range(30_000)]
    rules = [{"steps": masks}, {"into": "${HOME}"}]
    problem = root.post("drafts", draft=draft | {"definition": {"tables": rules}})["problem"]
    assert problem["field"] == "definition.tables[1].into"
