def test_an_unknown_route_is_a_problem(operator):
    assert operator.get("/nothing", expect=404).json()["code"] == "no-route"


def test_the_command_reaches_the_server(falsework):
    assert [project["name"] for project in falsework("project", "list", "--json")] == ["default"]
