//! An exception ends on time even where its subject fails by then, since a tenant can bring that about.

use nsconfig_object::{DesiredObject, ObjectKey, Pair, Problem, Reason};
use nsconfig_renderer::{Origins, Rendered, Source};

use super::View;
use crate::config::{Answer, has_run_out};
use crate::desired::{ClaimState, Environment, as_desired};
use crate::inventory::Reversion;

/// A page of the inventory must have room for one beside its other entries.
const MAX_BYTES: usize = 384 << 10;

/// What is to be remembered once this has been written.
pub fn reversion_of(view: View, desired: &DesiredObject) -> Option<Reversion> {
    let to = desired.after_exceptions.clone()?;
    (to.len() <= MAX_BYTES).then(|| Reversion {
        from: desired.digest_under(&view.settings.keyring),
        to,
    })
}

/// The object without the exception that it was written under, where that has ended and no render can say so.
/// With it comes the server's refusal of the present render, if that is the cause.
pub fn due_reversion(
    view: View,
    key: &ObjectKey,
    environment: &dyn Environment,
) -> Option<(DesiredObject, Option<(Pair, Problem)>)> {
    let reversion = view.inventory.reversion(key)?;
    let mut marks = view.observed.marks(key);
    let mark = marks.find(|it| it.is_enforced() && it.digest == reversion.from)?;
    let pair = &mark.pair;
    view.renderable(&pair.config)?;
    let config = view.revision_of(pair)?;
    let exceptions = || config.exceptions_of(&pair.subject);
    let has_ended = !config.has_deadline_for(&pair.subject, view.now)
        && (exceptions().next().is_none() || exceptions().any(|it| has_run_out(it, view.now)));

    let claim = view.desired.claims().get(key, pair);
    let trouble = view.desired.trouble(&pair.config, &pair.subject);
    let is_unrendered = claim.is_none_or(|it| it.terms.standing == ClaimState::Kept)
        && trouble.is_some_and(|it| it.is_incomplete() && !it.is_waiting);
    let mut problems = view.schedule.problems(key).iter();
    let refusal = problems.find(|(failed, it)| failed == pair && it.reason == Reason::Rejected);
    if !has_ended || view.suspension(pair).is_some() || !(is_unrendered || refusal.is_some()) {
        return None;
    }
    let may_render =
        |it: &Source| config.outline.renders(Some(*it), key, Some(&pair.subject)) != Answer::No;
    let mut sources = (0..config.spec.templates.len()).map(Source::Template);
    let rendered = Rendered {
        source: sources.find(may_render)?,
        object: serde_json::from_str(&reversion.to).ok()?,
        secret: mark.secret,
        origin: Origins::default(),
    };
    let desired = as_desired(rendered, config, pair, view.subjects, environment)?;
    Some((desired, refusal.cloned()))
}
