//! What the caller may not read is left out of a diff, unless the change itself touches it.

use std::collections::{BTreeSet, HashMap};

use nsconfig_api::Subject;
use nsconfig_core::config::{Answer, Config};
use nsconfig_core::desired::{ClaimState, Trouble};
use nsconfig_core::facts::View;
use nsconfig_object::{ConfigId, ObjectKey, Pair, Problem, Reason};
use serde_json::{Value, json};

use crate::changes::PairFailure;
use crate::preview::{Planned, Preview};
use crate::snapshot::{Intent, Snapshot};
use crate::{Error, Inspection};

/// Takes out of `failures` the refusals that the change has no part in, and says what they were about.
/// It adds the objects that cannot be read and are rendered no more.
pub async fn set_aside<'a>(
    inspection: &Inspection<'_>,
    preview: &mut Preview<'_>,
    edited: impl Fn(&ConfigId) -> Option<&'a Value>,
    failures: &mut Vec<PairFailure>,
) -> Result<Option<String>, Error> {
    let is_refusal = |failure: &PairFailure| failure.problem.reason == Reason::Forbidden;
    let hidden = &preview.snapshot.hidden;
    let after = preview.snapshot.router.view();
    let unreviewed = &preview.snapshot.unreviewed;
    let why_absent = |key: &ObjectKey, planned: &Planned| {
        let claim = after.desired.claims().get(key, &planned.pair);
        let is_once = claim.is_some_and(|it| it.terms.once.is_some());
        match after.configs.account(&planned.pair.config) {
            _ if planned.before.is_some() => None,
            // Only the inventory tells that it has been made, and that is a Secret.
            _ if is_once && after.settings.keyring.is_credulous() => {
                Some("what is made only once, and has gone")
            }
            Some(account) if unreviewed.contains(account) => {
                Some("what is absent, and a config's account may have no right to make")
            }
            _ => None,
        }
    };
    let mut planned = preview.planned.iter();
    let has_unknown_absences = planned.any(|(key, planned)| why_absent(key, planned).is_some());
    for failure in failures.iter_mut() {
        if is_deferred_for_the_caller_alone(&preview.snapshot, failure) {
            let why = "it is rendered no more, and goes unless it is rendered by a config whose subjects or lookups you may not read";
            failure.problem = Problem::new(Reason::Forbidden, why);
        }
    }
    if hidden.is_empty() && !has_unknown_absences && !failures.iter().any(is_refusal) {
        return Ok(None);
    }
    let mut stored = Snapshot::open(inspection, Intent::Foresee).await?;
    stored.render_stored().await?;
    let before = stored.router.view();
    let same_lookups = stored.configs.iter().filter(|(id, config)| {
        edited(id).is_none_or(|new| around_lookups(&new["spec"]) == around_lookups(&config["spec"]))
    });
    let texts = |spec: &Value| around_lookups(spec).to_string().to_lowercase();
    let same_lookups = same_lookups.map(|(id, config)| (id, texts(&config["spec"])));
    let same_lookups = HashMap::<&ConfigId, String>::from_iter(same_lookups);

    let mut unseen = BTreeSet::from_iter(hidden.keys().map(|kind| format!("{kind} objects")));
    preview.planned.retain(|key, planned| {
        let pair = &planned.pair;
        let is_untouched = |_: &&str| likeness(before, key, pair) == likeness(after, key, pair);
        let why = why_absent(key, planned).filter(is_untouched);
        unseen.extend(why.map(String::from));
        why.is_none()
    });
    failures.retain(|failure| {
        let PairFailure { pair, key, .. } = failure;
        let is_untouched = is_refusal(failure)
            && match key {
                Some(key) => {
                    hidden.contains_key(&key.kind)
                        && likeness(before, key, pair) == likeness(after, key, pair)
                }
                None => {
                    same_lookups
                        .get(&pair.config)
                        .is_some_and(|texts| fails_alike(before, after, pair, texts))
                        && !hides_a_deletion(before, after, pair)
                        && !preview.snapshot.overlay.is_blinded(pair)
                }
            };
        if is_untouched && key.is_none() {
            unseen.insert(format!(
                "the templates of {} whose lookups are refused",
                pair.config
            ));
        }
        !is_untouched
    });
    for (kind, why) in hidden {
        for key in before
            .desired
            .claims()
            .keys()
            .filter(|key| key.kind == *kind)
        {
            let pairs = before
                .desired
                .claims()
                .on(key)
                .iter()
                .map(|claim| &claim.pair);
            let is_dropped = |pair: &&Pair| likeness(after, key, pair).is_none();
            failures.extend(pairs.filter(is_dropped).map(|pair| PairFailure {
                pair: pair.clone(),
                key: Some(key.clone()),
                problem: Problem::new(Reason::Forbidden, format!("it is rendered no more; {why}")),
            }));
        }
    }
    // What a template with a refused lookup gave is known neither from a render nor from a list.
    for config in before.configs.active() {
        let Some((_, why)) = hidden
            .iter()
            .find(|(kind, _)| config.kinds().any(|it| it == **kind))
        else {
            continue;
        };
        let refused = before
            .desired
            .troubles(&config.id)
            .filter(|(_, it)| it.is_forbidden());
        for (subject, _) in refused.filter(|(subject, _)| !subject.is_empty()) {
            let pair = Pair::new(config.id.clone(), subject.clone());
            if preview.follows(&pair, None) && after.desired.trouble(&config.id, subject).is_none()
            {
                let why = format!("what a template with a lookup gave it may be deleted; {why}");
                let problem = Problem::new(Reason::Forbidden, why);
                failures.push(PairFailure {
                    pair,
                    key: None,
                    problem,
                });
            }
        }
    }
    let unseen = Vec::from_iter(unseen).join("; ");
    Ok((!unseen.is_empty())
        .then(|| format!("not compared, for want of the right to read: {unseen}")))
}

fn likeness(view: View, key: &ObjectKey, pair: &Pair) -> Option<[u8; 8]> {
    Some(view.desired.claims().get(key, pair)?.terms.likeness)
}

/// The operator may well render what the caller cannot, and would then defer nothing.
fn is_deferred_for_the_caller_alone(snapshot: &Snapshot, failure: &PairFailure) -> bool {
    let view = snapshot.router.view();
    let is_unreadable = |config: &Config| {
        let mut troubles = view.desired.troubles(&config.id);
        // An administrator is refused only what the config's own account is.
        let may_be_callers =
            view.settings.keyring.is_credulous() || view.configs.account(&config.id).is_none();
        may_be_callers
            && (snapshot.is_refused(&config.subjects) || troubles.any(|(_, it)| it.is_forbidden()))
    };
    let mut configs = view.configs.active();
    failure.problem.reason == Reason::DeletionDeferred
        && failure.key.as_ref().is_some_and(|key| {
            configs.any(|config| {
                let may_render = config.outline.renders(None, key, None) != Answer::No;
                (may_render || config.id == failure.pair.config) && is_unreadable(config)
            })
        })
}

/// A template that fails keeps what it may have rendered, so the preview shows no deletion.
fn hides_a_deletion(before: View, after: View, pair: &Pair) -> bool {
    let standing =
        |view: View, key: &ObjectKey| Some(view.desired.claims().get(key, pair)?.terms.standing);
    let mut keys = before.desired.claimed_by(pair).into_iter().flatten();
    keys.any(|key| {
        standing(before, key) != Some(ClaimState::Kept)
            && after
                .desired
                .trouble(&pair.config, &pair.subject)
                .zip(after.revision_of(pair))
                .is_some_and(|(trouble, config)| trouble.keeps(key, config, pair, after.now))
            && standing(after, key).is_none_or(|it| it == ClaimState::Kept)
    })
}

/// `texts` are those of the templates that look something up.
fn fails_alike(before: View, after: View, pair: &Pair, texts: &str) -> bool {
    let trouble = before.desired.trouble(&pair.config, &pair.subject);
    let [old, new] = [before, after].map(|view| view.subject(pair).map(Subject::object));
    trouble.is_some_and(Trouble::is_forbidden)
        && old
            .zip(new)
            .is_none_or(|(old, new)| !reads_a_change(texts, "object", &old, &new))
}

/// Whether the texts name a field that differs, or take whole a map that holds one. They are in lower case.
fn reads_a_change(texts: &str, name: &str, old: &Value, new: &Value) -> bool {
    if old == new {
        return false;
    }
    let name = name.to_lowercase();
    let mut mentions = texts
        .match_indices(&name)
        .map(|(at, _)| &texts[at + name.len()..]);
    if !old.is_object() && !new.is_object() {
        return mentions.next().is_some();
    }
    let goes_on = |next: char| next == '.' || next.is_alphanumeric();
    let mut fields = [old, new]
        .into_iter()
        .filter_map(Value::as_object)
        .flatten();
    // In a manifest, a colon follows the template's own `labels` and `spec`.
    mentions.any(|rest| !rest.starts_with(goes_on) && !rest.starts_with(':'))
        || fields.any(|(key, _)| reads_a_change(texts, key, &old[key], &new[key]))
}

/// All of a spec that may bear on the templates that look something up.
pub fn around_lookups(spec: &Value) -> Value {
    let mentions = |value: &Value, word: &str| value.to_string().to_lowercase().contains(word);
    let templates = spec["templates"].as_array().into_iter().flatten();
    let looks_up =
        |template: &&Value| mentions(template, "lookup") || mentions(&spec["helpers"], "lookup");
    let texts = json!([Vec::from_iter(templates.filter(looks_up)), spec["helpers"]]);
    let values = Some([&spec["values"], &spec["valuesFor"]]).filter(|_| mentions(&texts, "values"));
    json!([
        texts,
        values,
        spec["templateEngine"],
        spec["targetNamespace"],
        spec["serviceAccountRef"]
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_of_a_subject_touches_only_the_templates_that_may_read_it() {
        let old = json!({"metadata": {"labels": {"env": "a"}}, "spec": {"pods": 1}});
        let new = json!({"metadata": {"labels": {"env": "a", "tier": "b"}}, "spec": {"pods": 2}});
        for (texts, is_touched) in [
            ("metadata: {labels: {env: {{ .labels.env }} }}", false),
            ("spec: {{ .object.spec.registry }}", false),
            ("{{ .labels.tier }}", true),
            ("{{ toyaml .labels }}", true),
            ("{{ object.spec['po' ~ 'ds'] }}", true),
            ("{{ tojson .object }}", true),
        ] {
            assert_eq!(
                reads_a_change(texts, "object", &old, &new),
                is_touched,
                "{texts}"
            );
        }
    }
}
