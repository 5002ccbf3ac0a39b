use nsconfig_object::{Health, health};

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
        };
        assert_eq!(found, cells[2], "{line}");
    }
}
