//! Who is told of a pair's failure, and how much of it.

use nsconfig_api::ConfigKind;
use nsconfig_object::{Name, ObjectKey, Pair, Problem};

use super::{View, may_tell};
use crate::status::TenantsFailure;

/// The objects that get a Warning Event: the namespace concerned, and a ResourceConfig's subject.
pub fn audiences(view: View, pair: &Pair, key: Option<&ObjectKey>) -> Vec<ObjectKey> {
    let is_open = |name: &&str| {
        let namespace = view.subjects.namespace(name);
        namespace.is_some_and(|it| !it.terminating) && may_tell(view, pair, name)
    };
    let home = key.and_then(ObjectKey::home).map(Name::as_str);
    let namespace = pair.namespace().or(home).filter(is_open);
    let config = view.configs.mode(&pair.config).active();
    let subject = config.filter(|config| {
        config.id.kind() == ConfigKind::Resource
            && !config.subjects.kind().is_namespace()
            && view.subject(pair).is_some()
            && namespace.is_some() >= pair.namespace().is_some()
    });
    let subject = subject.map(|config| config.subjects.key_of(&pair.subject));
    namespace
        .map(ObjectKey::of_namespace)
        .into_iter()
        .chain(subject)
        .collect()
}

/// For those who may read what is in `namespace` or, with none, the cluster-scoped subject itself.
pub fn tenants_failure<'a>(
    view: View,
    pair: &Pair,
    namespace: Option<&Name>,
    key: Option<&'a ObjectKey>,
    problem: &'a Problem,
) -> TenantsFailure<'a> {
    // The aggregate's lookups are not the pair's.
    let aggregate = view.desired.aggregate(&pair.config);
    let within = namespace.map_or("", Name::as_str);
    let is_private = pair.namespace() == namespace.map(Name::as_str)
        && !aggregate.is_some_and(|it| it.fails_for(&pair.subject))
        && view.sources.lookups.borrow().are_within(pair, within);
    TenantsFailure {
        key,
        problem,
        is_here: key.is_none_or(|key| match namespace {
            Some(_) => key.home() == namespace,
            None => is_private,
        }),
        is_private,
    }
}
