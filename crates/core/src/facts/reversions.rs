//! An exception ends on time even where its subject fails by then, since a tenant can bring that about.

use nsconfig_object::{DesiredObject, Leaver, Mark, ObjectKey, Pair, Problem, Reason};
use nsconfig_renderer::{Origins, Rendered, Source};

use super::View;
use crate::config::{Answer, Config, has_run_out};
use crate::configs::Mode;
use crate::desired::{ClaimState, Environment, as_desired};
use crate::inventory::Reversion;

/// What is to be remembered once this has been written.
pub fn reversion_of(view: View, desired: &DesiredObject) -> Option<Reversion> {
    let to = desired.after_exceptions.clone()?;
    Some(Reversion {
        from: desired.digest_under(&view.settings.keyring),
        to,
    })
}

/// Where the mark was written under an exception that has ended: the reversion, and the pair that is to
/// carry it out. That is the mark's own, or after a rename one of the same account that has the exception too.
fn ended<'a>(view: View<'a>, key: &ObjectKey, mark: &Mark) -> Option<(&'a Reversion, Pair)> {
    let reversion = view.inventory.reversion(key);
    let reversion = reversion.filter(|it| mark.is_enforced() && mark.digest == it.from)?;
    let (id, subject) = (&mark.pair.config, &mark.pair.subject);
    let has_expired = |config: &Config| {
        config
            .exceptions_of(subject)
            .any(|it| has_run_out(it, view.now))
    };
    let config = match view.configs.mode(id) {
        Mode::Active(own) => {
            Some(own).filter(|it| has_expired(it) || it.exceptions_of(subject).next().is_none())
        }
        Mode::Missing(_) | Mode::Gone(_) => view.configs.active().find(|heir| {
            heir.id.kind() == id.kind()
                && has_expired(heir)
                && view.configs.account(&heir.id) == view.configs.account(id)
                && heir.outline.renders(None, key, Some(subject)) != Answer::No
        }),
        _ => None,
    }?;
    let pair = Pair::new(config.id.clone(), subject.clone());
    let is_due = view.renderable(&config.id).is_some()
        && !config.has_deadline_for(subject, view.now)
        && view.suspension(&pair).is_none();
    is_due.then_some((reversion, pair))
}

/// The pair whose failure does not keep the object, as only an exception gave it that has ended.
pub fn lost_with_exception(view: View, key: &ObjectKey, mark: &Mark) -> Option<Pair> {
    let (reversion, pair) = ended(view, key, mark)?;
    let trouble = view.desired.trouble(&pair.config, &pair.subject);
    (reversion.is_removal() && !trouble.is_some_and(|it| it.is_waiting)).then_some(pair)
}

pub struct DueReversion {
    /// The object without the exception that it was written under.
    pub desired: DesiredObject,
    /// The server's refusal of the present render, if that is the cause.
    pub refusal: Option<(Pair, Problem)>,
    /// The pair of a deleted config that the object passes from.
    pub leaver: Option<Leaver>,
}

/// Where an exception has ended, and no render can say so.
pub fn due_reversion(
    view: View,
    key: &ObjectKey,
    environment: &dyn Environment,
) -> Option<DueReversion> {
    let mut marks = view.observed.marks(key);
    let (mark, (reversion, pair)) = marks.find_map(|it| Some((it, ended(view, key, it)?)))?;
    let (pair, config) = (&pair, view.revision_of(&pair)?);
    let claim = view.desired.claims().get(key, pair);
    let trouble = view.desired.trouble(&pair.config, &pair.subject);
    let is_unrendered = claim.is_none_or(|it| it.terms.standing == ClaimState::Kept)
        && trouble.is_some_and(|it| it.is_incomplete() && !it.is_waiting);
    let mut problems = view.schedule.problems(key).iter();
    let refusal = problems.find(|(failed, it)| failed == pair && it.reason == Reason::Rejected);
    if reversion.is_removal() || !(is_unrendered || refusal.is_some()) {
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
    Some(DueReversion {
        desired: as_desired(rendered, config, pair, view.subjects, environment)?,
        refusal: refusal.cloned(),
        leaver: (mark.pair != *pair).then(|| Leaver {
            pair: mark.pair.clone(),
            retain: false,
        }),
    })
}
