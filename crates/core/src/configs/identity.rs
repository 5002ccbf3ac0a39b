//! Which config an object in the cluster is. A name alone passes on no objects, as anyone may take one that is free.

use nsconfig_api::ConfigKind;
use nsconfig_object::{Account, ConfigId};
use serde_json::Value;

use super::Configs;
use super::life::Known;
use super::stored::stated_account;

/// What a config is known again by: its UID, or after a forced sync or a restore its account.
#[derive(Clone, Debug)]
pub struct ConfigIdentity {
    uid: String,
    account: Option<Account>,
}

impl ConfigIdentity {
    pub(super) fn of(known: &Known) -> Self {
        let record = known.slot.record();
        let uid = known
            .stored()
            .map_or(&record.origin.config, |it| &it.edition.uid);
        Self {
            uid: uid.clone(),
            account: record.account.clone(),
        }
    }

    fn has_uid_of(&self, object: &Value) -> bool {
        object["metadata"]["uid"] == self.uid
    }

    /// `object` has the config's kind and name.
    pub fn fits(&self, object: &Value) -> bool {
        self.has_uid_of(object) || stated_account(object) == self.account
    }
}

impl Configs {
    /// The records must be known by now.
    pub fn identify(&self, kind: ConfigKind, object: &Value) -> ConfigId {
        let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
        let plain = ConfigId::new(kind, text("name"));
        let alike = self.known.range(&plain..);
        let alike =
            alike.take_while(|(id, _)| id.kind() == kind && id.name().starts_with(plain.name()));
        let namesakes = alike.filter(|(id, _)| id.is_namesake_of(&plain));
        let fitting = namesakes
            .map(|(id, known)| (id, ConfigIdentity::of(known)))
            .filter(|(_, identity)| identity.fits(object));
        if let Some((id, _)) = fitting.min_by_key(|(_, identity)| !identity.has_uid_of(object)) {
            return id.clone();
        }
        match self
            .slot(&plain)
            .is_some_and(|slot| slot.record().has_traces())
        {
            true => plain.namesake(text("uid")),
            false => plain,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use nsconfig_object::{Kind, Time};
    use nsconfig_protocol::Resource;
    use serde_json::json;

    use super::*;

    const KIND: ConfigKind = ConfigKind::Namespace;

    fn config(name: &str, uid: &str, account: Option<&str>) -> Value {
        let account = account.map(|name| json!({"namespace": "n", "name": name}));
        json!({"metadata": {"name": name, "uid": uid}, "spec": {"serviceAccountRef": account}})
    }

    fn add(configs: &mut Configs, object: &Value, has_objects: bool) -> ConfigId {
        let id = configs.identify(KIND, object);
        configs.observe(&id, object, Time::default());
        if has_objects {
            let record = configs.edit_record(&id).unwrap();
            record.include(
                &Kind::namespace(),
                &Resource::namespaces(),
                None,
                &"s".into(),
            );
        }
        id
    }

    #[test]
    fn only_a_new_config_with_another_account_is_told_from_one_that_has_objects() {
        for (has_objects, uid, account, is_same) in [
            (true, "1", Some("team"), true),
            (true, "2", None, true),
            (true, "2", Some("team"), false),
            (false, "2", Some("team"), true),
        ] {
            let mut configs = Configs::new(Arc::default());
            let first = add(&mut configs, &config("a", "1", None), has_objects);
            add(&mut configs, &config("a-b", "3", Some("team")), true);
            let second = add(&mut configs, &config("a", uid, account), true);
            assert_eq!((second == first, second.name()), (is_same, "a"));
            assert_eq!(configs.identify(KIND, &config("a", "4", account)), second);
        }
    }
}
