//! What the operator keeps for a subject, and for how long.

use super::content::is_retained;
use crate::failure::{Failure, Law, Rule};
use crate::history::world::TENANTS;
use crate::play::record::{Calm, Moment, Record, said_of, sole_claim};
use crate::product::OWN_NAMESPACE;
use crate::store::{Address, Change};

pub const SAME_SUBJECT: Rule = Rule(
    Law::Guarantee,
    "retained data goes back only to its own subject",
);
pub const STILL_LISTED: Rule = Rule(
    Law::Guarantee,
    "an aggregate keeps a subject whose deletions are held",
);
pub const FORGOTTEN: Rule = Rule(
    Law::Ready,
    "no copy outlives the namespace that it came from",
);

pub fn check(record: &Record) -> Vec<Failure> {
    let mut failures = Vec::from_iter(
        record
            .operator_changes()
            .filter_map(|it| given_to_another(record, it)),
    );
    for (index, moment) in record.moments.iter().enumerate() {
        if moment.calm == Calm::Rest {
            failures.extend(dropped_while_held(&record.moments[..=index]));
        }
    }
    failures.extend(stale_copy(record.end()));
    failures
}

fn given_to_another(record: &Record, change: &Change) -> Option<Failure> {
    let is_taken_back =
        is_retained(change.before()) && change.new.is_some() && !is_retained(change.after());
    let so_far = Some(record.until(change)).filter(|_| is_taken_back)?;
    let (name, subject, address) = sole_claim(so_far, &change.address)?;
    let statement = so_far.last()?.stated(address).first()?;
    let subject = statement.config.kind.address(subject);
    let retention = record
        .changes_to(address)
        .rfind(|it| it.version < change.version && !is_retained(it.before()))?;
    let is_new = record
        .changes_to(&subject)
        .any(|it| it.is_creation() && (retention.version..change.version).contains(&it.version));
    let is_asked_for = !statement.template().fields["adoptionPolicy"].is_null();
    (is_new && !is_asked_for).then(|| {
        SAME_SUBJECT
            .broken_at(address, format!("goes to a new {subject}"))
            .of(name)
    })
}

fn dropped_while_held(so_far: &[Moment]) -> Option<Failure> {
    let moment = so_far.last()?;
    let aggregate = moment
        .latest_statements()
        .find(|it| it.template().blueprint.feature == "aggregate")?;
    let config = &aggregate.config;
    sole_claim(so_far, &aggregate.address)
        .filter(|_| moment.shows(config.name, |it| it.holds_deletions()))?;
    let lists = |moment: &Moment, subject: &str| {
        moment.objects.value(&aggregate.address)["subjects"]
            .to_string()
            .contains(subject)
    };
    let is_held = |(address, stored): &(&Address, &std::sync::Arc<crate::store::Stored>)| {
        stored.creator.is_operator()
            && !is_retained(&stored.object)
            && moment.stated(address).is_empty()
    };
    let held = moment.objects.iter().filter(is_held);
    let last_statements = held.filter_map(|(address, _)| said_of(so_far, address).next_back());
    let mut subjects = last_statements
        .filter(|it| it.config.name == config.name && !it.template().is_data())
        .map(|it| &it.subject);
    let dropped = subjects
        .find(|it| !lists(moment, it) && so_far.iter().any(|earlier| lists(earlier, it)))?;
    Some(
        STILL_LISTED
            .broken_at(&aggregate.address, format!("has lost {dropped}"))
            .of(config.name),
    )
}

fn stale_copy(end: &Moment) -> Option<Failure> {
    let gone = TENANTS.iter().filter(|it| {
        end.objects
            .get(&Address::new("configmaps", it, "existing"))
            .is_none()
    });
    let texts = Vec::from_iter(gone.map(|it| format!("{it}/existing")));
    let mut own = end
        .objects
        .all("configmaps")
        .filter(|(it, _)| it.namespace == OWN_NAMESPACE);
    let (address, _) = own.find(|(_, it)| texts.iter().any(|text| it.json().contains(text)))?;
    (end.calm == Calm::Rest).then(|| FORGOTTEN.broken_at(address, "holds what a merge overwrote"))
}
