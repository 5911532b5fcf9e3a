"""Nothing is gone that a client of the API, or a Terraform configuration, may rely on."""

import gzip
import json
import os
import subprocess

import pytest

from harness import samples

SPEC = samples.ROOT / "api-spec/openapi.json"
TOOLS = samples.ROOT / "build/tools"
OPTIONAL = {"optional": True}


def packed(folder, name, text=None):
    file = folder / f"{name}.json.gz"
    if text is not None:
        file.write_bytes(gzip.compress(text.encode(), mtime=0))
    return json.loads(gzip.decompress(file.read_bytes()))


def api_members(spec):
    """Each route, each of its inputs, and each member of its good answers, by its path."""
    schemas, found = spec["components"]["schemas"], {}

    def forms(schema):
        if "$ref" in schema:
            return forms(schemas[schema["$ref"].rpartition("/")[2]])
        options = schema.get("anyOf") or schema.get("oneOf")
        return [form for option in options for form in forms(option)] if options else [schema]

    def add(path, schema, use):
        """`use` is empty for what is only read."""
        found[path] = {"type": sorted({str(form.get("type")) for form in forms(schema)}), **use}
        for form in forms(schema):
            if "items" in form:
                add(f"{path}[]", form["items"], use and OPTIONAL)
            for name, member in form.get("properties", {}).items():
                add(f"{path}.{name}", member, use and use_of(name in form.get("required", ())))
            for value in form.get("enum", ()) if use else ():
                found[f"{path}={value}"] = {}

    for address, methods in spec["paths"].items():
        for method, operation in methods.items():
            found[route := f"{method} {address}"] = {"type": operation["operationId"]}
            for it in (it for it in operation["parameters"] if "name" in it):
                add(f"{route}.{it['name']}", it["schema"], use_of(it.get("required")))
            body = operation.get("requestBody", {})
            for media in body.get("content", {}).values():
                add(f"{route}.body", media["schema"], use_of(body.get("required")))
            for status, answer in operation["responses"].items():
                if status.startswith("2"):
                    found[f"{route}.{status}"] = {}
                    for media in answer.get("content", {}).values():
                        add(f"{route}.{status}", media["schema"], {})
    return found


def use_of(is_required):
    return {"required": True} if is_required else OPTIONAL


def test_the_api_has_not_broken():
    now = api_members(json.loads(SPEC.read_text()))
    for folder in samples.of("api", lambda folder: packed(folder, "openapi", SPEC.read_text())):
        assert list(breaks(api_members(packed(folder, "openapi")), now)) == []


def test_a_change_that_breaks_a_client_would_be_noticed():
    old, new = (json.loads(SPEC.read_text()) for _ in range(2))
    schemas = new["components"]["schemas"]
    new["paths"].pop(next(path for path in new["paths"] if path.endswith("/metrics")))
    del schemas["ServiceVersionOut"]["properties"]["api"]
    schemas["ReadinessOut"]["properties"]["redis"]["type"] = "string"
    schemas["HealthOut"]["properties"]["harmless"] = {"type": "string"}
    schemas["NodeIn"]["required"].append("rack")

    found = {it.rpartition("/")[2] for it in breaks(api_members(old), api_members(new))}

    assert {it for it in found if not it.startswith("metrics.")} == {
        "metrics is gone",
        "version.200.api is gone",
        "ready.200.redis has another type",
        "nodes.body.rack is now required",
    }


@pytest.fixture(scope="module")
def attributes(tmp_path_factory):
    """Each attribute of the provider that has been built, by its path."""
    folder = tmp_path_factory.mktemp("terraform")
    source = {"falsework": {"source": "falsework/falsework"}}
    (folder / "main.tf.json").write_text(json.dumps({"terraform": {"required_providers": source}}))
    overrides = f'dev_overrides {{ "falsework/falsework" = "{samples.ROOT}/build/bin" }}'
    (folder / "tfrc").write_text(f"provider_installation {{\n{overrides}\n}}\n")
    env = {"PATH": os.defpath, "TF_CLI_CONFIG_FILE": folder / "tfrc", "CHECKPOINT_DISABLE": "1"}
    words = [TOOLS / "terraform", "providers", "schema", "-json"]
    output = subprocess.check_output(words, cwd=folder, env=env)
    (schemas,) = json.loads(output)["provider_schemas"].values()
    found = dict(flattened("provider", schemas["provider"]["block"]))
    for kind in ("resource", "data_source"):
        for name, schema in schemas[f"{kind}_schemas"].items():
            found |= flattened(f"{kind}.{name}", schema["block"])
    return found


def flattened(path, block):
    yield path, {}
    for name, attribute in block.get("attributes", {}).items():
        nested = attribute.get("nested_type", {})
        if nested:
            yield from flattened(f"{path}.{name}", nested)
        uses = ("required", "optional", "sensitive")
        facts = {"type": attribute.get("type") or nested["nesting_mode"]}
        yield f"{path}.{name}", facts | {use: True for use in uses if attribute.get(use)}


def breaks(old, new):
    for path, was in old.items():
        if (now := new.get(path)) is None:
            yield f"{path} is gone"
        elif now.get("type") != was.get("type"):
            yield f"{path} has another type"
        elif {"required", "optional"} & was.keys() and not {"required", "optional"} & now.keys():
            yield f"{path} cannot be set"
        elif "sensitive" in now.keys() - was.keys():
            yield f"{path} cannot be a plain output"
    for path, now in new.items():
        is_new_duty = "required" in now.keys() - old.get(path, {}).keys()
        if is_new_duty and path.rpartition(".")[0] in old:
            yield f"{path} is now required"


def test_the_providers_schema_has_not_broken(attributes):
    def make(folder):
        packed(folder, "attributes", json.dumps(attributes))

    for folder in samples.of("provider", make):
        assert list(breaks(packed(folder, "attributes"), attributes)) == []


def test_a_change_that_breaks_a_configuration_would_be_noticed(attributes):
    node = "resource.falsework_node"
    old = attributes | {
        f"{node}.colour": {"type": "string"},
        f"{node}.rack": {"type": "number"},
        f"{node}.state": {"type": "string", "optional": True},
        f"{node}.mac": {"type": "string", "optional": True},
    }
    causes = {
        "colour is gone",
        "rack has another type",
        "state cannot be set",
        "mac is now required",
    }
    assert set(breaks(old, attributes)) == {f"{node}.{cause}" for cause in causes}
