use serde_json::json;

use super::*;
use crate::template::Template;
use crate::world::{Config, Tenant};

fn key(resource: &str, name: &str) -> Key {
    Key::new(resource, "shop", name)
}

/// A furnished namespace with a binding, a volume and a merged object, after one more round.
fn after(change: impl Fn(&mut World)) -> (Expectation, Objects) {
    let templates = [Template::Viewers, Template::Volume, Template::Merged].into();
    let tenant = Tenant {
        labels: [("base", "on")].into(),
        is_furnished: true,
        has_namesake: false,
    };
    let mut world = World::default();
    world.configs.insert(
        "base",
        Config {
            templates,
            version: 0,
            prune_limit: None,
            health: Health::Sound,
        },
    );
    world.tenants.insert("shop".into(), tenant);
    let mut model = Model::default();
    model.note(&world);
    let first = model.expectation();
    let contents = model
        .bystanders
        .clone()
        .into_iter()
        .chain(first.required.clone());
    let object = |content| Object {
        uid: "1".into(),
        content,
        is_marked: true,
    };
    let cluster: Objects = contents
        .map(|(key, content)| (key, object(content)))
        .collect();
    assert_eq!(first.differences(&cluster), [""; 0]);
    let mut model = first.next_round(cluster.clone());
    change(&mut world);
    model.note(&world);
    (model.expectation(), cluster)
}

#[test]
fn each_sort_of_damage_is_a_difference() {
    let (expected, sound) = after(|_| {});
    let damages: [fn(&mut Objects); 6] = [
        |cluster| drop(cluster.remove(&key("configmaps", "notes"))),
        |cluster| {
            cluster
                .get_mut(&key("rolebindings", "viewers"))
                .unwrap()
                .uid = "2".into()
        },
        |cluster| {
            cluster
                .get_mut(&key("rolebindings", "viewers"))
                .unwrap()
                .is_marked = false
        },
        |cluster| {
            cluster
                .get_mut(&key("rolebindings", "viewers"))
                .unwrap()
                .content = json!([])
        },
        |cluster| {
            cluster
                .get_mut(&key("configmaps", "taken"))
                .unwrap()
                .content = json!({})
        },
        |cluster| {
            drop(cluster.insert(
                key("secrets", "copy"),
                cluster[&key("configmaps", "notes")].clone(),
            ))
        },
    ];
    for damage in damages {
        let mut cluster = sound.clone();
        damage(&mut cluster);
        assert_eq!(expected.differences(&cluster).len(), 1);
    }
}

#[test]
fn a_deleted_config_takes_only_what_it_owns() {
    let (expected, cluster) = after(|world| world.configs.clear());
    let objection = |resource, name| expected.objection_to_deleting(&key(resource, name));
    assert_eq!(objection("rolebindings", "viewers"), None);
    assert_eq!(objection("configmaps", "merged"), Some("a bystander"));
    assert_eq!(
        objection("persistentvolumeclaims", "data"),
        Some("retained data")
    );
    assert_eq!(
        expected.differences(&cluster).len(),
        2,
        "the binding, and the merged fields"
    );
}

#[test]
fn a_failing_or_suspended_config_keeps_what_it_no_longer_renders() {
    for health in [
        Health::FailsToRender,
        Health::FailsToParse,
        Health::Suspended,
    ] {
        let broken = Config {
            templates: BTreeSet::new(),
            version: 0,
            prune_limit: None,
            health,
        };
        let (expected, _) = after(|world| drop(world.configs.insert("base", broken.clone())));
        assert!(
            expected
                .objection_to_deleting(&key("rolebindings", "viewers"))
                .is_some()
        );
    }
}
