//! A config with an account sees, keeps and delays only what that account could by itself.

use std::collections::BTreeMap;

use nsconfig_api::{AdoptionPolicy, ConfigKind};
use nsconfig_object::{
    Account, ConfigId, Kind, Mark, Name, ObjectKey, Pair, Problem, Reason, Time, retains,
};

use super::View;
use crate::config::Config;
use crate::desired::{Claim, ClaimState, Evaluation, Membership};
use crate::sources::{AccessReview, Applicant, Clearance, Permission, Territory};

/// A config's first kinds are enough to tell whether its account writes in a namespace.
const MAX_KINDS: usize = 16;

/// Every write is an apply or a patch.
fn writing(kind: &Kind, territory: Territory, name: Option<&Name>) -> Permission {
    Permission {
        verb: "patch",
        kind: kind.clone(),
        subresource: None,
        territory,
        name: name.cloned(),
    }
}

fn ask(
    view: View,
    account: &Account,
    ladder: Vec<Vec<Permission>>,
    applicant: Applicant,
    since: Time,
) -> Clearance {
    let review = |any_of| AccessReview {
        account: account.clone(),
        any_of,
    };
    let ladder = Vec::from_iter(ladder.into_iter().map(review));
    view.sources
        .access
        .borrow_mut()
        .ask(&ladder, applicant, since, view.now)
}

fn to_write(key: &ObjectKey) -> Vec<Vec<Permission>> {
    let mut ladder = vec![vec![writing(&key.kind, Territory::Cluster, None)]];
    let mut territory = Territory::Cluster;
    if !key.namespace.is_empty() {
        territory = Territory::Namespace(key.namespace.clone());
        ladder.push(vec![writing(&key.kind, territory.clone(), None)]);
    }
    ladder.push(vec![writing(&key.kind, territory, Some(&key.name))]);
    ladder
}

/// The permissions that each show the config a Namespace, Group or User, or with no name all of them.
/// `rendered` has the objects that the config gives it.
fn to_see(
    config: &Config,
    kind: &Kind,
    name: Option<&Name>,
    rendered: &[&ObjectKey],
) -> Vec<Permission> {
    let reading = |verb| Permission {
        verb,
        ..writing(kind, Territory::Cluster, name)
    };
    // ConfigMaps stand for the rights that the config does not use. A role may be limited to the names that are rendered.
    let kinds = config.kinds().chain([Kind::new("", "ConfigMap")]);
    let mut written = BTreeMap::from_iter(kinds.map(|kind| (kind, None)));
    let inside = rendered.iter().rev().filter(|key| key.home() == name);
    written.extend(inside.map(|key| (key.kind.clone(), Some(&key.name))));
    let write = |(written, object): (&Kind, &Option<&Name>)| match name {
        _ if written == kind => Some(writing(kind, Territory::Cluster, name)),
        None => Some(writing(written, Territory::EveryNamespace, None)),
        Some(name) if kind.is_namespace() => Some(writing(
            written,
            Territory::Namespace(name.clone()),
            *object,
        )),
        Some(_) => None,
    };
    let writes = written.iter().filter_map(write).take(MAX_KINDS);
    writes
        .chain([reading("get")])
        .chain(name.is_none().then(|| reading("list")))
        .collect()
}

fn to_see_one(
    config: &Config,
    kind: &Kind,
    name: &Name,
    rendered: &[&ObjectKey],
) -> Vec<Vec<Permission>> {
    vec![
        to_see(config, kind, None, &[]),
        to_see(config, kind, Some(name), rendered),
    ]
}

/// The evaluation, or in its place one that tells nothing of a subject that the account may not see.
pub fn within_rights(
    view: View,
    config: &Config,
    pair: &Pair,
    mut evaluation: Evaluation,
) -> Evaluation {
    // A ResourceConfig's subjects are listed with its account.
    let account = view.configs.account(&config.id);
    let Some(account) = account.filter(|_| config.id.kind() != ConfigKind::Resource) else {
        return evaluation;
    };

    let (kind, applicant) = (config.subjects.kind(), Applicant::Pair(pair.clone()));
    if pair.is_whole() {
        let ladder = vec![to_see(config, &kind, None, &[])];
        return match ask(view, account, ladder, applicant, Time::default()) {
            Clearance::Granted => evaluation,
            Clearance::Pending => Evaluation::awaited(),
            Clearance::Refused(problem) => Evaluation::limited(Problem::new(
                Reason::Forbidden,
                format!(
                    "it selects only the {}s that its account may read or write in: {problem}",
                    kind.name()
                ),
            )),
        };
    }
    if pair.is_aggregate()
        || matches!(
            evaluation.membership(),
            Membership::Unselected | Membership::OutOfScope
        )
    {
        // Nobody has asked whether the account may see it.
        evaluation.skip = None;
        return evaluation;
    }
    let rendered = Vec::from_iter(evaluation.objects.iter().map(|(desired, _)| &desired.key));
    let ladder = to_see_one(config, &kind, &pair.subject, &rendered);
    let known = view.subjects.get(&config.subjects, &pair.subject);
    let since = known.map_or_else(Time::default, |known| known.observed_at());
    match ask(view, account, ladder, applicant, since) {
        Clearance::Granted => evaluation,
        Clearance::Refused(_) if !evaluation.trouble.is_waiting => Evaluation::hidden(),
        _ => Evaluation::awaited(),
    }
}

/// Whether the claim's config may learn how the object stands, and have a turn at it.
pub fn may_write(view: View, key: &ObjectKey, claim: &Claim) -> Clearance {
    let id = &claim.pair.config;
    let Some((account, config)) = view.configs.account(id).zip(view.configs.mode(id).active())
    else {
        return Clearance::Granted;
    };
    let ladder = match claim.terms.template {
        // A target namespace that exists is not written.
        None if key.kind.is_namespace() => to_see_one(config, &key.kind, &key.name, &[]),
        _ => to_write(key),
    };
    let ask = |ladder| {
        ask(
            view,
            account,
            ladder,
            Applicant::Object(key.clone()),
            view.now,
        )
    };
    // Every config that renders an adopted object owns it too, and the last to leave deletes it.
    let adopts = claim.terms.entitlement.adoption == Some(AdoptionPolicy::Adopt)
        && may_be_deleted(view, config, key, claim)
        && !view.observed.marks(key).any(Mark::is_makers);
    match ask(ladder) {
        Clearance::Granted if adopts => {
            let mut ladder = to_write(key);
            for permission in ladder.iter_mut().flatten() {
                permission.verb = "delete";
            }
            ask(ladder)
        }
        clearance => clearance,
    }
}

fn may_be_deleted(view: View, config: &Config, key: &ObjectKey, claim: &Claim) -> bool {
    let templates = &view
        .revision_of(&claim.pair)
        .map_or(config, |it| it)
        .spec
        .templates;
    let template = claim
        .terms
        .template
        .and_then(|index| templates.get(usize::from(index)));
    // A foreseen claim names no template.
    let is_foreseen = claim.terms.standing == ClaimState::Foreseen;
    template.map_or(is_foreseen, |it| {
        !retains(it.deletion_policy, key, &view.settings.retain_kinds)
    }) && !config.is_subject(key, &claim.pair)
        && !super::is_undeletable(view.settings, key, &claim.pair)
}

/// Whether the config may write the subject's status.
pub fn may_write_status(view: View, id: &ConfigId, subject: &ObjectKey) -> Clearance {
    let Some(account) = view.configs.account(id) else {
        return Clearance::Granted;
    };
    let mut ladder = to_write(subject);
    for permission in ladder.iter_mut().flatten() {
        permission.subresource = Some("status");
    }
    ask(view, account, ladder, Applicant::Recurring, Time::default())
}

/// Whether the config may keep the object, or delay its deletion, without writing it. None until that is known.
pub fn has_say(view: View, id: &ConfigId, key: &ObjectKey, applicant: Applicant) -> Option<bool> {
    let Some(account) = view.configs.account(id) else {
        return Some(true);
    };
    let mut marks = view.observed.marks(key);
    let has_written = marks.any(|mark| view.configs.account(&mark.pair.config) == Some(account));
    // The right to write a role or a binding depends on what that grants, which only a write shows.
    if key.kind.is_rbac() && !has_written {
        return Some(false);
    }
    match ask(view, account, to_write(key), applicant, Time::default()) {
        Clearance::Pending => None,
        clearance => Some(clearance == Clearance::Granted),
    }
}

/// The same, where what is not known yet counts as a yes.
pub fn may_have_say(view: View, id: &ConfigId, key: &ObjectKey) -> bool {
    has_say(view, id, key, Applicant::Recurring) != Some(false)
}

/// The pairs with a mark on the object whose account may no longer write it.
pub fn powerless(view: View, key: &ObjectKey, applicant: &Applicant) -> Vec<Pair> {
    let marks = || view.observed.marks(key).map(|mark| &mark.pair);
    let is_powerless = |pair: &&Pair| {
        view.configs.account(&pair.config).is_some()
            && view.pairs_of(key).any(|other| other.config != pair.config)
            && view.configs.mode(&pair.config).keeps_claims()
            && has_say(view, &pair.config, key, applicant.clone()) == Some(false)
    };
    marks().filter(is_powerless).cloned().collect()
}

/// Whether the pair's account has yet to show that it can write an object that another account has written.
pub fn is_untried(view: View, key: &ObjectKey, pair: &Pair) -> bool {
    let account = view.configs.account(&pair.config);
    let mut marks = view.observed.marks(key);
    account.is_some() && marks.all(|mark| view.configs.account(&mark.pair.config) != account)
}

/// Whether an Event in this namespace may carry the pair's text.
pub fn may_tell(view: View, pair: &Pair, namespace: &str) -> bool {
    let id = &pair.config;
    let Some(account) = view.configs.account(id) else {
        return true;
    };
    if pair.namespace() == Some(namespace) && view.desired.claimed_by(pair).is_some() {
        return true;
    }
    view.configs.mode(id).active().is_some_and(|config| {
        let ladder = to_see_one(config, &Kind::namespace(), &namespace.into(), &[]);
        ask(view, account, ladder, Applicant::Recurring, Time::default()) == Clearance::Granted
    })
}
