//! Field managers. Maps merge by key, and every list is atomic.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use crate::product::Name;

type Path = Vec<Name>;

const ATOMIC_MAPS: [&str; 3] = ["podSelector", "roleRef", "labelSelector"];
const MANAGED_METADATA: [&str; 4] = ["labels", "annotations", "ownerReferences", "finalizers"];

#[derive(Clone, PartialEq)]
struct Entry {
    manager: Name,
    is_apply: bool,
    paths: BTreeSet<Path>,
}

#[derive(Clone, Default, PartialEq)]
pub struct Managers(Vec<Entry>);

impl Managers {
    pub fn read(entries: &Value) -> Self {
        let read = |entry: &Value| {
            let mut paths = BTreeSet::new();
            read_paths(&entry["fieldsV1"], &mut Path::new(), &mut paths);
            Entry {
                manager: entry["manager"].as_str().unwrap_or_default().into(),
                is_apply: entry["operation"] == "Apply",
                paths,
            }
        };
        let mut managers = Self(entries.as_array().into_iter().flatten().map(read).collect());
        managers.0.retain(|entry| !entry.paths.is_empty());
        managers
    }

    pub fn to_json(&self, api_version: &str) -> Value {
        let write = |entry: &Entry| {
            let mut fields = json!({});
            for path in &entry.paths {
                let node = path
                    .iter()
                    .fold(&mut fields, |node, step| &mut node[format!("f:{step}")]);
                *node = json!({});
            }
            let operation = if entry.is_apply { "Apply" } else { "Update" };
            let mut json = json!({"manager": entry.manager.as_str(), "operation": operation, "apiVersion": api_version, "fieldsType": "FieldsV1"});
            json["fieldsV1"] = fields;
            json
        };
        self.0.iter().map(write).collect()
    }

    /// A forced apply.
    pub fn apply(&mut self, object: &mut Value, applied: &Value, manager: &str) {
        let ours = leaves(applied);
        for path in &ours {
            let value = at(applied, path);
            let adds_nothing =
                value.is_some_and(is_empty_map) && !is_atomic(path) && at(object, path).is_some();
            if let Some(value) = value.filter(|_| !adds_nothing && at(object, path) != value) {
                *path
                    .iter()
                    .fold(&mut *object, |node, step| &mut node[step.as_str()]) = value.clone();
                self.disown(path);
            }
        }
        let earlier = std::mem::replace(&mut self.entry(manager, true).paths, ours);
        for path in earlier {
            let is_held = |entry: &Entry| entry.paths.iter().any(|held| held.starts_with(&path));
            if !self.0.iter().any(is_held) {
                remove(object, &path);
            }
        }
        self.0.retain(|entry| !entry.paths.is_empty());
    }

    /// Any other write: its manager gets what it changed.
    pub fn update(&mut self, old: &Value, new: &Value, manager: &str) {
        for entry in &mut self.0 {
            // A stated zero value is not stored, and keeps its manager.
            let is_kept = |path: &Path| at(new, path).is_some() || at(old, path).is_none();
            entry.paths.retain(is_kept);
        }
        for path in leaves(new) {
            if at(old, &path) != at(new, &path) {
                self.disown(&path);
                self.entry(manager, false).paths.insert(path);
            }
        }
        self.0.retain(|entry| !entry.paths.is_empty());
    }

    fn disown(&mut self, path: &Path) {
        for entry in &mut self.0 {
            entry.paths.remove(path);
        }
    }

    fn entry(&mut self, manager: &str, is_apply: bool) -> &mut Entry {
        let is_it = |entry: &Entry| entry.manager == manager && entry.is_apply == is_apply;
        let position = self.0.iter().position(is_it).unwrap_or_else(|| {
            self.0.push(Entry {
                manager: manager.into(),
                is_apply,
                paths: BTreeSet::new(),
            });
            self.0.len() - 1
        });
        &mut self.0[position]
    }
}

fn read_paths(node: &Value, path: &mut Path, paths: &mut BTreeSet<Path>) {
    for (step, child) in node.as_object().into_iter().flatten() {
        if let Some(name) = step.strip_prefix("f:") {
            path.push(name.into());
            if is_empty_map(child) {
                paths.insert(path.clone());
            }
            read_paths(child, path, paths);
            path.pop();
        }
    }
}

fn leaves(object: &Value) -> BTreeSet<Path> {
    fn collect(node: &Value, path: &mut Path, paths: &mut BTreeSet<Path>) {
        match node {
            Value::Null => {}
            Value::Object(fields) if !fields.is_empty() && !is_atomic(path) => {
                for (name, child) in fields {
                    let is_managed = match &path[..] {
                        [] => !["apiVersion", "kind", "status"].contains(&name.as_str()),
                        [top] if top == "metadata" => MANAGED_METADATA.contains(&name.as_str()),
                        _ => true,
                    };
                    if is_managed {
                        path.push(name.into());
                        collect(child, path, paths);
                        path.pop();
                    }
                }
            }
            _ if path.len() < 2 && path.first().is_none_or(|top| top == "metadata") => {}
            _ => drop(paths.insert(path.clone())),
        }
    }
    let mut paths = BTreeSet::new();
    collect(object, &mut Path::new(), &mut paths);
    paths
}

fn is_atomic(path: &[Name]) -> bool {
    path.last()
        .is_some_and(|name| ATOMIC_MAPS.contains(&name.as_str()))
}

pub fn is_empty_map(value: &Value) -> bool {
    value.as_object().is_some_and(Map::is_empty)
}

fn at<'a>(object: &'a Value, path: &[Name]) -> Option<&'a Value> {
    path.iter()
        .try_fold(object, |node, step| node.get(step.as_str()))
}

fn remove(node: &mut Value, path: &[Name]) {
    match (path, node.as_object_mut()) {
        ([name], Some(fields)) => drop(fields.remove(name.as_str())),
        ([name, rest @ ..], Some(fields)) => {
            if let Some(child) = fields.get_mut(name.as_str()) {
                remove(child, rest);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_apply_takes_what_it_changes_and_removes_what_it_alone_held() {
        let (mut managers, mut object) = (Managers::default(), json!({}));
        managers.apply(
            &mut object,
            &json!({"data": {"alone": "1", "shared": "1", "taken": "1"}}),
            "a",
        );
        managers.apply(
            &mut object,
            &json!({"data": {"shared": "1", "taken": "2"}}),
            "b",
        );
        assert!(managers == Managers::read(&managers.to_json("v1")));
        managers.apply(&mut object, &json!({}), "a");
        assert_eq!(object, json!({"data": {"shared": "1", "taken": "2"}}));

        let edited = json!({"data": {"shared": "1", "taken": "3"}});
        managers.update(&object, &edited, "c");
        object = edited;
        managers.apply(&mut object, &json!({}), "b");
        assert_eq!(object, json!({"data": {"taken": "3"}}));
    }
}
