"""Editing the model of a running service."""

import orjson

from scripts.chaos import comparable
from scripts.harness import eventually


def test_edits_outlast_reclusters_and_the_death_of_the_leader(service_of, cli, shop):
    service = service_of(3)

    def model(action, *words):
        return cli(
            "model", action, "--brokers", service.broker.address, "--name", service.name, *words
        )

    def stored():
        return orjson.loads(model("show", "--json").out)

    assert "there is no service" in model("rename", 0, "Mine").err
    service.produce(shop.events[:2000])
    daemons = [service.start("--model", shop.model, "--recluster-every", 50) for _ in range(3)]
    service.checkpointed(2000)
    eventually(lambda: [daemon.metric("partitions") for daemon in daemons] == [1] * 3, 180)
    eventually(lambda: model("show").code == 0)
    kept, other, named = [each["cluster"] for each in stored()["clusters"]][:3]
    assert "cluster 99 is not in the model" in model("merge", kept, 99).err
    for edit in ("merge", kept, other), ("rename", named, "Mine"), ("pin", "Short", "length<=2"):
        assert model(*edit).code == 0
    edited = stored()
    pin = edited["edits"][-1]
    news = [c["kind"] for each in service.descriptions() for c in each["lineage"] if c.get("edit")]
    assert news == ["merge", "rename", "pin"]

    eventually(lambda: min(daemon.metric("model_number") for daemon in daemons) >= pin["model"])
    service.produce(shop.events[2000:3500])
    service.checkpointed(3500)
    leader = eventually(lambda: next((d for d in daemons if d.metric("leader")), None))
    leader.kill()
    daemons.remove(leader)
    last = stored()["model"]
    service.produce(shop.events[3500:])
    service.checkpointed(len(shop.events))
    eventually(lambda: service.descriptions()[-1]["recluster"] > last)

    closing = comparable(shop.finals, True).total()
    finals = [each for each in service.finals(closing) if each["model"] >= pin["model"]]
    assert len(finals) > closing / 2
    assert other not in {each["cluster"] for each in finals}
    assert all((each["cluster"] == pin["cluster"]) == (each["length"] <= 2) for each in finals)
    assert {each["name"] for each in finals if each["cluster"] == named} == {"Mine"}
    for daemon in daemons:
        shown = orjson.loads(daemon.get("/api/clusters")[1])
        names = {each["cluster"]: each["name"] for each in shown["clusters"]}
        assert (names[named], names[pin["cluster"]], other in names) == ("Mine", "Short", False)
        assert shown["edits"] == edited["edits"]
        assert sum(bool(change.get("edit")) for change in shown["history"]["changes"]) == 3
    assert sum(
        daemon.metric("cluster_sequences", cluster=str(pin["cluster"])) for daemon in daemons
    )


def test_a_service_learns_displays_and_keeps_its_groups(service_of, cli, tmp_path):
    service, groups = service_of(1), tmp_path / "groups.csv"
    groups.write_text("code,group\n2,Imaging\n3,Imaging\n")
    resources = [
        {
            "resourceType": "Procedure",
            "subject": {"reference": f"Patient/{n}"},
            "performedDateTime": f"2026-03-02T{n // 10:02}:00:00Z",
            "code": {"coding": [{"code": str(n % 4), "display": name}]},
        }
        for n, name in enumerate(["Dialysis", "Biopsy", "MRI", "CT"] * 60)
    ]
    service.broker.produce(service.topic, 0, resources, [b"%d" % n for n in range(240)])
    daemon = service.start("--preset", "fhir", "--groups", groups, "--first-fit-at", 100, "-k", 3)
    names = {each["name"] for each in service.finals(100)}
    assert names == {"Dialysis", "Biopsy", "Procedure:Imaging"}
    assert daemon.stop() == 0
    groups.write_text("code,group\n2,Other\n")
    assert "was made with --groups of 2 items" in service.refusal("--groups", groups)
