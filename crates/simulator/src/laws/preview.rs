//! Preview: the objects that `diff` names are those that then change, with the same verb, fields, wave and hold.

use std::collections::BTreeMap;

use nsconfig_histories::TOKENS;
use serde_json::Value;

use super::content::{content, differences, is_outcome, is_retained, unheld};
use super::writes::SECRETS;
use crate::failure::{Failure, Law, Rule};
use crate::history::config::ConfigName;
use crate::history::selection::items;
use crate::play::record::{Calm, Moment, Preview, Record};
use crate::play::status::Status;
use crate::store::kinds::Served;
use crate::store::{Address, Change};

pub const RUNS: Rule = Rule(Law::Preview, "diff gives an answer");
pub const ALL_NAMED: Rule = Rule(
    Law::Preview,
    "whatever changes was named, with its verb and fields",
);
pub const ALL_HAPPEN: Rule = Rule(Law::Preview, "whatever is named happens");
pub const SAME_HOLD: Rule = Rule(Law::Preview, "deletions are held where diff says so");
pub const SAME_WAVE: Rule = Rule(Law::Preview, "objects change in the order of their waves");
pub const SAME_FAILURES: Rule = Rule(Law::Preview, "a config fails where diff says so");

pub const SAME_CAUSE: Rule = Rule(
    Law::Preview,
    "a change is named under the config that causes it",
);

/// One object in a diff.
struct Named<'a> {
    verb: &'a str,
    group: &'a Value,
    wave: Option<u64>,
    /// The groups that name it again, for other waves.
    others: Vec<&'a Value>,
}

/// What the operator did to one object, from its first change to its last.
struct Done<'a> {
    verb: &'static str,
    paths: Vec<String>,
    first: &'a Change,
}

struct Comparison<'a> {
    diff: &'a Value,
    named: BTreeMap<Address, Named<'a>>,
    done: BTreeMap<Address, Done<'a>>,
    changes: &'a [Change],
    before: &'a Moment,
    after: &'a Moment,
}

pub fn check(record: &Record) -> Vec<Failure> {
    let of_preview = |preview: &Preview| {
        compare(record, preview)
            .into_iter()
            .map(|it| it.of(preview.config))
            .collect::<Vec<_>>()
    };
    record.previews.iter().flat_map(of_preview).collect()
}

fn compare(record: &Record, preview: &Preview) -> Vec<Failure> {
    let [before, after] = [preview.before, preview.after].map(|it| &record.moments[it]);
    let diff = match &preview.diff {
        Ok(diff) => diff,
        Err(error) => return vec![RUNS.broken(error)],
    };
    if TOKENS.iter().any(|token| diff.to_string().contains(token)) {
        return vec![SECRETS.broken("diff prints a Secret's value")];
    }
    // Under a suspension, `diff` shows what resuming would do. What has an end changes objects by itself.
    let mut configs = [before, after]
        .into_iter()
        .flat_map(|it| it.configs.values());
    let is_suspended = configs.any(|it| {
        it.latest().is("suspend")
            || !it.latest().fields["suspendFor"].is_null()
            || it.latest().has_deadline()
    });
    if is_suspended || after.calm != Calm::Rest {
        return Vec::new();
    }
    let changes = record.changes_between(before, after);
    let comparison = Comparison {
        diff,
        named: named(diff),
        done: done(changes),
        changes,
        before,
        after,
    };
    let mut failures = comparison.surprises();
    // A workload that never comes up stops a roll-out, and `diff` cannot know that.
    if after.all_show(|it| it.is_ready()) {
        failures.extend(comparison.empty_promises());
        failures.extend(comparison.wrong_cause(preview.config));
    }
    if before.all_show(|it| it.is_ready()) && !record.troubles.touch(before.time, after.time) {
        failures.extend(comparison.wrong_order());
        failures.extend(comparison.wrong_side_of_approval(record));
        failures.extend(comparison.wrong_hold());
        failures.extend(comparison.unforeseen_stall());
    }
    failures
}

fn address_of(member: &Value) -> Option<Address> {
    let namespace = member["namespace"].as_str().unwrap_or_default();
    let name = member["name"].as_str()?;
    Some(Address::new(Served::of(member).plural, namespace, name))
}

fn named(diff: &Value) -> BTreeMap<Address, Named<'_>> {
    let mut named = BTreeMap::new();
    for group in items(&diff["changes"]) {
        let verb = match group["action"].as_str().unwrap_or_default() {
            "withdraw" => "change",
            verb => verb,
        };
        for member in items(&group["objects"]) {
            let wave = member["wave"].as_u64();
            let Some(address) = address_of(member) else {
                continue;
            };
            let first = Named {
                verb,
                group,
                wave,
                others: Vec::new(),
            };
            named
                .entry(address)
                .and_modify(|it: &mut Named| it.others.push(group))
                .or_insert(first);
        }
    }
    named
}

fn done(changes: &[Change]) -> BTreeMap<Address, Done<'_>> {
    let mut by_address = BTreeMap::<_, Vec<_>>::new();
    for change in changes
        .iter()
        .filter(|it| it.actor.is_operator() && is_outcome(&it.address))
    {
        by_address
            .entry(change.address.clone())
            .or_default()
            .push(change);
    }
    let summarize = |(address, changes): (Address, Vec<_>)| {
        let (first, last): (&Change, &Change) = (changes[0], changes[changes.len() - 1]);
        let paths = differences(&content(first.before()), &content(last.after()), "");
        let verb = match (first.is_creation(), last.is_deletion()) {
            (true, _) => "create",
            (_, true) => "delete",
            _ if changes.iter().any(|it| it.is_deletion()) => "recreate",
            _ if is_retained(last.after()) && !is_retained(first.before()) => "retain",
            _ if paths.is_empty() => return None,
            _ => "change",
        };
        // One that only adds a mark does not count.
        let first = changes
            .iter()
            .copied()
            .find(|it: &&Change| content(it.before()) != content(it.after()))
            .unwrap_or(first);
        Some((address, Done { verb, paths, first }))
    };
    by_address.into_iter().filter_map(summarize).collect()
}

fn overlap(one: &str, other: &str) -> bool {
    one.starts_with(other) || other.starts_with(one)
}

impl Named<'_> {
    fn waves_of(&self) -> &Value {
        self.group.get("wavesOf").unwrap_or(&self.group["config"])
    }

    fn paths(&self) -> impl Iterator<Item = &str> {
        let paths = [self.group]
            .into_iter()
            .chain(self.others.iter().copied())
            .flat_map(|it| items(&it["fields"]))
            .filter_map(|it| it["path"].as_str());
        paths.filter(|it| {
            !it.contains("ownerReferences") && !it.contains(crate::store::admission::CHECKED_AT)
        })
    }
}

impl Comparison<'_> {
    fn surprises(&self) -> Vec<Failure> {
        let surprise = |(address, done): (&Address, &Done)| {
            let detail = match self.named.get(address) {
                None => format!(
                    "is not named, and gets a {} {}",
                    done.verb,
                    done.paths.join(", ")
                ),
                Some(named) if named.verb != done.verb && named.others.is_empty() => {
                    format!("is named for a {}, and gets a {}", named.verb, done.verb)
                }
                Some(named) if done.verb == "change" => {
                    let path = done
                        .paths
                        .iter()
                        .find(|path| !named.paths().any(|it| overlap(it, path)))?;
                    format!("changes in {path}, which is not named")
                }
                Some(_) => return None,
            };
            Some(ALL_NAMED.broken_at(address, detail))
        };
        // No preview can know a status that is still to be written, and `diff` says so.
        let awaits_status =
            items(&self.diff["warnings"]).any(|it| it.to_string().contains("waits for the status"));
        let is_foreseeable = |(address, _): &(&Address, &Done)| {
            let mut statements = self.after.stated(address).iter();
            !(awaits_status
                && statements.any(|it| it.template().blueprint.feature == "database client"))
        };
        // `diff` says that it fails or is kept, and not what an earlier revision or an approval then does.
        let failing = items(&self.diff["failures"]).flat_map(|it| items(&it["objects"]));
        let failing = Vec::from_iter(failing.filter_map(address_of));
        self.done
            .iter()
            .filter(|(address, _)| !failing.contains(address))
            .filter(is_foreseeable)
            .filter_map(surprise)
            .collect()
    }

    fn empty_promises(&self) -> Vec<Failure> {
        let unkept = |(address, named): (&Address, &Named)| {
            let done = self.done.get(address);
            let detail = match named.verb {
                // A later wave may undo what an earlier one does.
                _ if !named.others.is_empty() => return None,
                "change" => {
                    let has_changed = |path: &str| {
                        done.is_some_and(|done| {
                            done.verb != "change" || done.paths.iter().any(|it| overlap(it, path))
                        })
                    };
                    format!(
                        "does not change in {}",
                        named.paths().find(|it| !has_changed(it))?
                    )
                }
                // The garbage collector may have come first.
                "delete" | "retain" if self.after.objects.get(address).is_none() => return None,
                verb => done.is_none().then(|| format!("gets no {verb}"))?,
            };
            Some(ALL_HAPPEN.broken_at(address, detail))
        };
        let mut failures = Vec::from_iter(self.named.iter().filter_map(unkept));
        failures.extend(items(&self.diff["failures"]).map(|it| {
            SAME_FAILURES.broken(format!(
                "diff says {} {}, and all is Ready",
                it["reason"], it["message"]
            ))
        }));
        failures
    }

    fn wrong_order(&self) -> Option<Failure> {
        let staged = self.named.iter().filter_map(|(address, named)| {
            let done = self
                .done
                .get(address)
                .filter(|it| it.verb == named.verb && named.others.is_empty())?;
            Some((done.first.version, named.wave?, named.waves_of(), address))
        });
        let staged = Vec::from_iter(staged);
        staged.iter().find_map(|(version, wave, config, address)| {
            let (_, earlier, _, other) = staged
                .iter()
                .find(|it| it.2 == *config && it.1 < *wave && it.0 > *version)?;
            Some(SAME_WAVE.broken_at(
                address,
                format!("of wave {wave} changes before {other} of wave {earlier}"),
            ))
        })
    }

    /// What is named for a wave that asks for approval waits for one, and what is named for no wave does not.
    fn wrong_side_of_approval(&self, record: &Record) -> Option<Failure> {
        let mut approvals = record.approvals.iter().map(|(time, _)| *time);
        let approved_at =
            approvals.find(|time| (self.before.time..=self.after.time).contains(time))?;
        let is_held = self
            .statuses()
            .any(|(_, it)| it.holds_deletions() || it.stall().is_some());
        self.named.iter().find_map(|(address, named)| {
            let done = self
                .done
                .get(address)
                .filter(|_| named.others.is_empty() && !is_held)?;
            let config = items(&self.diff["configs"]).find(|it| it["config"] == *named.waves_of());
            let mut waves = config.into_iter().flat_map(|it| items(&it["waves"]));
            let is_gated =
                waves.any(|it| it["approval"] == true && it["wave"].as_u64() <= named.wave);
            let detail = match (named.wave, done.first.time < approved_at) {
                (Some(_), true) if is_gated => "changes before the approval of its wave",
                (None, false) if self.before.configs.len() <= self.after.configs.len() => {
                    "is named for no wave, and waits for an approval"
                }
                _ => return None,
            };
            Some(SAME_WAVE.broken_at(address, detail))
        })
    }

    /// Only for a changed value that the edited config states.
    fn wrong_cause(&self, edited: ConfigName) -> Option<Failure> {
        self.named.iter().find_map(|(address, named)| {
            let done = self.done.get(address).filter(|it| it.verb == "change")?;
            let mut statements = self.after.stated(address).iter();
            let stated = statements
                .find(|it| it.config.name == edited)?
                .object
                .as_ref()?;
            let [before, after] =
                [self.before, self.after].map(|it| unheld(stated, it.objects.value(address), ""));
            let is_its_doing = done
                .paths
                .iter()
                .all(|it| before.contains(it) && !after.contains(it));
            let blamed = named.group["config"].as_str()?;
            (is_its_doing && !blamed.contains(edited))
                .then(|| SAME_CAUSE.broken_at(address, format!("is named under {blamed}")))
        })
    }

    fn statuses(&self) -> impl Iterator<Item = (&Change, Status<'_>)> {
        let of_configs = self
            .changes
            .iter()
            .filter(|it| it.address.served().is_config());
        of_configs.map(|it| (it, Status::of(it.after())))
    }

    fn wrong_hold(&self) -> Option<Failure> {
        // A config that is gone has no status to show a hold in.
        if self.before.configs.len() > self.after.configs.len()
            || !self.after.all_show(|it| it.is_ready())
        {
            return None;
        }
        let is_foreseen =
            items(&self.diff["warnings"]).any(|it| it.to_string().contains("would be held"));
        let hold = self.statuses().find(|(_, it)| it.holds_deletions());
        let mut deletions = self.done.values().filter(|it| it.verb == "delete");
        let detail = match hold {
            None if is_foreseen => "diff foresees a hold, and none comes",
            Some(_) if !is_foreseen => "deletions are held, and diff foresaw no hold",
            Some((hold, _)) if deletions.any(|it| it.first.version < hold.version) => {
                "diff says that the deletions are held, and some pass"
            }
            _ => return None,
        };
        Some(SAME_HOLD.broken(detail))
    }

    /// Only for the causes that a preview can know.
    fn unforeseen_stall(&self) -> Option<Failure> {
        let is_foreseeable =
            |reason: &str| ["Conflict", "RenderFailed", "Rejected", "Forbidden"].contains(&reason);
        let stall = |(change, status): (&Change, Status)| {
            let failure = status
                .failures()
                .find(|it| it["reason"].as_str().is_some_and(is_foreseeable))?;
            let detail = format!(
                "fails as {} {}, which diff did not foresee",
                failure["reason"], failure["message"]
            );
            Some(SAME_FAILURES.broken_at(&change.address, detail))
        };
        self.statuses()
            .find_map(stall)
            .filter(|_| items(&self.diff["failures"]).next().is_none())
            .filter(|_| {
                !items(&self.diff["warnings"]).any(|it| it.to_string().contains("would fail until"))
            })
    }
}
