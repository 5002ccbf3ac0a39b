use nsconfig_object::{Health, health, health_by};
use serde_json::{Value, json};

#[test]
fn each_object_has_the_health_that_the_table_gives() {
    let lines = include_str!("kstatus.txt").lines();
    for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let cells: Vec<&str> = line.split(" | ").collect();
        let (api_version, kind) = cells[0].split_once(' ').unwrap();
        let mut object = nsconfig_yaml::parse_first(cells[1]).unwrap();
        object["apiVersion"] = api_version.into();
        object["kind"] = kind.into();
        let found = match health(&object) {
            Health::Current => "current".to_owned(),
            Health::InProgress(why) => format!("waits: {why}"),
            Health::Failed(why) => format!("fails: {why}"),
            Health::Unobserved => "unobserved".to_owned(),
        };
        assert_eq!(found, cells[2], "{line}");
    }
}

#[test]
fn a_verdict_of_ones_own_reads_only_what_was_written_for_this_generation() {
    let is_synced = |object: &Value| {
        let mut conditions = object["status"]["conditions"].as_array().unwrap().iter();
        match conditions.any(|it| it["type"] == "Synced") {
            true => Health::Current,
            false => Health::InProgress(String::new()),
        }
    };
    let condition = |name: &str, generation: i64| json!({"type": name, "status": "True", "observedGeneration": generation});
    for (status, is_current) in [
        (
            json!({"conditions": [condition("Synced", 2), condition("Other", 1)]}),
            true,
        ),
        (
            json!({"conditions": [condition("Synced", 1), condition("Other", 2)]}),
            false,
        ),
        (
            json!({"conditions": [condition("Synced", 2)], "observedGeneration": "1"}),
            false,
        ),
        (
            json!({"conditions": [condition("Synced", 2), condition("Stalled", 2)]}),
            false,
        ),
    ] {
        let object = json!({"apiVersion": "a.b/v1", "kind": "C", "metadata": {"generation": 2}, "status": status});
        assert_eq!(
            health_by(&object, is_synced) == Health::Current,
            is_current,
            "{status}"
        );
    }
}
