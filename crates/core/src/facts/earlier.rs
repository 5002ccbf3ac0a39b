//! What an object is repaired to while its change waits: the render of an earlier spec.

use nsconfig_object::{DesiredObject, Mark, Pair, Time};

use super::View;
use super::authority::may_have_say;
use super::staging::render;
use crate::config::Config;
use crate::configs::Mode;
use crate::desired::{Environment, Evaluation, LentLookups, evaluate};
use crate::rollout::Held;

/// The render of a revision whose account is no longer the config's. It must gain nothing by the new one,
/// so it looks nothing up, and only tells what may go and what a repair is to put back.
pub fn render_confined(
    view: View,
    pair: &Pair,
    environment: &dyn Environment,
) -> Option<Evaluation> {
    let Held::Unrenderable(Some(earlier)) = view.held(pair) else {
        return None;
    };
    let is_comparable = view.renderable(&pair.config)?.knows_subjects_of(earlier);
    let environment = &LentLookups::new(environment, None);
    (is_comparable && !pair.is_aggregate()).then(|| {
        evaluate(
            earlier,
            pair,
            view.subjects,
            view.settings,
            environment,
            view.now,
        )
    })
}

/// What the subject's own revision gives, where it was written just so or the latest revision gives the same.
pub fn confined_repair(
    view: View,
    latest: &DesiredObject,
    environment: &dyn Environment,
) -> Option<DesiredObject> {
    let (key, pair) = (&latest.key, &latest.pair);
    let Held::Unrenderable(Some(earlier)) = view.held(pair) else {
        return None;
    };
    let is_own = |mark: &Mark| mark.pair == *pair && mark.is_enforced();
    let is_made_once = view.inventory.made(key).iter().any(|it| it.pair == *pair);
    if is_made_once || !view.observed.marks(key).any(is_own) {
        return None;
    }
    let render = |now| render_confined(View { now, ..view }, pair, environment).unwrap_or_default();
    let mut present = render(view.now).objects.into_iter().map(|(own, _)| own);
    let is_ordered = view.revisions(&pair.config).any(|it| it.has_dependencies());
    let agreed =
        present.find(|own| own.key == *key && own.terms() == latest.terms() && !is_ordered);
    agreed.or_else(|| written_by(view, latest, earlier, pair, render))
}

/// The earlier render that a mark on the object stands for: of a recent revision, or under other exceptions.
pub fn last_written(
    view: View,
    desired: &DesiredObject,
    environment: &dyn Environment,
) -> Option<DesiredObject> {
    let pair = &desired.pair;
    let current = view.renderable(&pair.config)?;
    let specs = view.configs.earlier_specs(&pair.config);
    let specs = [current.text.clone()].into_iter().chain(specs);
    let specs = specs.chain(stored_specs(view, pair));
    let earlier = specs.flat_map(|spec| variants(current, &spec));
    earlier
        .filter(|config| current.knows_subjects_of(config))
        .find_map(|config| {
            let lender = current.may_render(&config).then_some(pair);
            let environment = &LentLookups::new(environment, lender);
            // The present render has shown that the account may see the subject, and a repair cannot wait to ask again.
            let render = |now| match pair.is_aggregate() {
                true => render(View { now, ..view }, &config, pair, environment),
                false => evaluate(
                    &config,
                    pair,
                    view.subjects,
                    view.settings,
                    environment,
                    now,
                ),
            };
            written_by(view, desired, &config, pair, render)
        })
}

/// The same of a deleted config that `heir` is to take the object from. It is put back in that config's name.
pub fn left_to(
    view: View,
    heir: &DesiredObject,
    environment: &dyn Environment,
) -> Option<DesiredObject> {
    let current = view.renderable(&heir.pair.config)?;
    may_have_say(view, &current.id, &heir.key).then_some(())?;
    let has_left = |mark: &&Mark| {
        matches!(
            view.configs.mode(&mark.pair.config),
            Mode::Missing(_) | Mode::Gone(_)
        ) && mark.is_enforced()
            && !mark.pair.is_aggregate()
            && view.configs.slot(&mark.pair.config).is_some_and(|slot| {
                !slot.record().keeps_objects && slot.record().suspended.is_empty()
            })
    };
    let mut marks = view.observed.marks(&heir.key).filter(has_left);
    marks.find_map(|Mark { pair, .. }| {
        let earlier = stored_specs(view, pair).flat_map(|spec| variants(current, &spec));
        earlier
            .filter(|config| current.knows_subjects_of(config))
            .find_map(|mut config| {
                let lender = current.may_render(&config).then_some(&heir.pair);
                let environment = &LentLookups::new(environment, lender);
                config.id = pair.config.clone();
                let render = |now| {
                    evaluate(
                        &config,
                        pair,
                        view.subjects,
                        view.settings,
                        environment,
                        now,
                    )
                };
                written_by(view, heir, &config, pair, render)
            })
    })
}

/// Of the revisions of the pair's config, the newest first.
fn stored_specs<'a>(view: View<'a>, pair: &'a Pair) -> impl Iterator<Item = Box<str>> + use<'a> {
    let history = view.states.get(&pair.config);
    let revisions = history.into_iter().flat_map(|it| it.revisions()).rev();
    revisions.filter_map(move |it| Some(view.states.spec(&pair.config, it.spec?)?.into()))
}

/// An earlier spec with the present exceptions, and with its own.
fn variants(current: &Config, spec: &str) -> impl Iterator<Item = Config> + use<> {
    let has_exceptions = spec.contains("valuesFor") || !current.spec.values_for.is_empty();
    let with_own = has_exceptions.then(|| current.with_spec(spec)).flatten();
    current
        .with_staged_part_of(spec)
        .into_iter()
        .chain(with_own)
}

/// What `render` gives in place of `desired`, now or before any exception ran out, if that is what was written.
fn written_by(
    view: View,
    desired: &DesiredObject,
    config: &Config,
    pair: &Pair,
    render: impl Fn(Time) -> Evaluation,
) -> Option<DesiredObject> {
    let mut deadlines = config
        .exceptions_of(&pair.subject)
        .filter_map(|it| it.until);
    let has_run_out = deadlines.any(|end| Time::from(end) <= view.now);
    let mut times = [view.now]
        .into_iter()
        .chain(has_run_out.then(Time::default));
    times.find_map(|now| {
        let mut objects = render(now).objects.into_iter();
        let (found, _) = objects.find(|(other, _)| other.key == desired.key)?;
        was_written(view, &found, Mark::is_enforced).then_some(found)
    })
}

/// Whether what is desired has been written under such a mark, so that only drift can call for another write.
pub fn was_written(view: View, desired: &DesiredObject, counts: impl Fn(&Mark) -> bool) -> bool {
    let digest = desired.digest_under(&view.settings.keyring);
    let is_its = |mark: &Mark| counts(mark) && mark.digest == digest;
    view.observed.marks(&desired.key).any(is_its)
}
