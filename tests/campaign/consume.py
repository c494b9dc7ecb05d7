"""Reads a SARIF or JUnit report with another project's library, and prints what it holds as JSON."""

import json
import re
import sys
from typing import Any
from urllib.parse import unquote

import attr
import junitparser
import sarif_om

# The object model knows each class's properties, but not which class a property holds.
CLASSES = {
    "runs": "Run",
    "tool": "Tool",
    "driver": "ToolComponent",
    "rules": "ReportingDescriptor",
    "shortDescription": "MultiformatMessageString",
    "fullDescription": "MultiformatMessageString",
    "help": "MultiformatMessageString",
    "results": "Result",
    "message": "Message",
    "location": "Location",
    "locations": "Location",
    "physicalLocation": "PhysicalLocation",
    "artifactLocation": "ArtifactLocation",
    "region": "Region",
    "stacks": "Stack",
    "frames": "StackFrame",
    "suppressions": "Suppression",
}


def build(name: str | None, value: Any) -> Any:
    """Fails on a property that SARIF does not know, and on a missing one that it requires."""
    if name is None:
        return value
    if isinstance(value, list):
        return [build(name, item) for item in value]
    model = getattr(sarif_om, name)
    fields = {field.metadata["schema_property_name"]: field.name for field in attr.fields(model)}
    return model(**{fields[key]: build(CLASSES.get(key), item) for key, item in value.items()})


def sarif(path: str) -> dict[str, Any]:
    with open(path, encoding="utf-8") as file:
        log = build("SarifLog", json.load(file))
    (run,) = log.runs
    results = []
    for result in run.results:
        assert result.rule_id in [rule.id for rule in run.tool.driver.rules]
        place = result.locations[0].physical_location
        assert place.artifact_location.uri_base_id in run.original_uri_base_ids
        assert re.fullmatch(r"[\w/.~%-]+", place.artifact_location.uri)
        results.append(
            {
                "rule": result.rule_id,
                "suppressed": bool(result.suppressions),
                "level": result.level,
                "summary": result.message.text.splitlines()[0],
                "uri": unquote(place.artifact_location.uri),
                "line": place.region and place.region.start_line,
            }
        )
    return {"version": log.version, "results": results}


def junit(path: str) -> dict[str, Any]:
    (suite,) = junitparser.JUnitXml.fromfile(path)
    claimed = (suite.tests, suite.failures, suite.errors, suite.skipped)
    suite.update_statistics()
    assert claimed == (suite.tests, suite.failures, suite.errors, suite.skipped)
    cases = [
        {"name": re.sub(r"\([0-9a-f]{8}\)", "(ID)", case.name), "results": [one.type for one in case.result]}
        for case in suite
    ]
    return {"suite": suite.name, "failures": suite.failures, "cases": cases}


if __name__ == "__main__":
    print(json.dumps({"sarif": sarif, "junit": junit}[sys.argv[1]](sys.argv[2])))
