//! What administrators, tenants and the cluster do in any history.

use std::time::Duration;

use nsconfig_histories::{Fault, Propagation, TOKENS};
use serde_json::{Value, json};

use super::author::Author;
use super::fields::{TEMPLATE_FIELDS, one_of, spec_fields};
use crate::controllers::workloads::UNHEALTHY;
use crate::history::config::Edit;
use crate::history::world::{self, BANK};
use crate::history::{Action, Feature, Tampering};
use crate::product::{KEY_SECRET, OWN_NAMESPACE};
use crate::store::Address;
use crate::store::admission::{REFUSED, Webhook};
use crate::store::rights::{ADMIN, Revocation};

pub struct Move {
    pub feature: Feature,
    /// Against the other moves that could come in its place.
    pub weight: u32,
    /// None where it does not fit the history so far.
    pub make: fn(&mut Author) -> Option<Vec<Action>>,
}

pub const fn step(
    feature: Feature,
    weight: u32,
    make: fn(&mut Author) -> Option<Vec<Action>>,
) -> Move {
    Move {
        feature,
        weight,
        make,
    }
}

pub fn just(action: Action) -> Option<Vec<Action>> {
    Some(vec![action])
}

/// Edits of one config.
pub static EDITS: &[Move] = &[
    step("new version", 30, |it| it.new_version("")),
    step("unhealthy version", 10, |it| it.new_version(UNHEALTHY)),
    step("refused version", 3, |it| it.new_version(REFUSED)),
    step("revert", 8, |it| it.edit(vec![Edit::Revert])),
    step("add a template", 7, |it| {
        let edits = it.new_template(&it.config()?);
        it.edit(edits)
    }),
    step("remove a template", 9, |it| {
        let template = it.template()?;
        it.edit(vec![Edit::Remove(template.blueprint)])
    }),
    step("vary a template", 12, |it| {
        let template = it.template()?;
        it.edit(vec![Edit::Vary(template.blueprint)])
    }),
    step("change a field", 18, |it| {
        let (config, field) = (it.config()?, it.draw(spec_fields(), |it| (it.name, 3))?);
        let is_set = !config.fields[field.name].is_null() && it.rng.bool();
        let value = Some((field.value)(&mut it.rng, &config)).filter(|_| !is_set);
        it.edit(vec![Edit::Set(field.name, value.into())])
    }),
    step("change a template's field", 6, |it| {
        let (config, template) = (it.config()?, it.template()?);
        let field = it.draw(TEMPLATE_FIELDS, |it| (it.name, 5))?;
        let value = Some((field.value)(&mut it.rng, &config, &template));
        let value = value.filter(|value| !value.is_null())?;
        it.edit(vec![Edit::SetIn(template.blueprint, field.name, value)])
    }),
    step("misspell the selection", 6, |it| {
        let mut subject = it.config()?.fields["subject"].take();
        let edit = if subject["namespace"].is_string() && it.rng.bool() {
            subject["namespace"] = "reqeusts".into();
            Edit::Set("subject", subject)
        } else {
            Edit::Set("labelSelector", json!({"matchLabels": {"member": "ture"}}))
        };
        it.edit(vec![edit])
    }),
    step("break or mend a config", 4, |it| {
        let is_broken = it.config()?.has_syntax_error;
        it.edit(vec![Edit::SyntaxError(!is_broken)])
    }),
    step("delete a config", 7, |it| {
        use Propagation::*;
        let propagation = it.pick([Background, Background, Foreground, Orphan])?;
        just(Action::DeleteConfig(it.config()?.name, propagation))
    }),
];

/// What only an administrator does, or nobody.
pub static EVENTS: &[Move] = &[
    step("preview", 22, |it| {
        let action = it.make(EDITS)?.1.pop()?;
        just(Action::Previewed(action.into()))
    }),
    step("add a config", 3, |it| just(it.new_config()?)),
    step("add a rival config", 6, |it| just(it.new_rival()?)),
    step("approve", 14, |it| {
        let config = it
            .config()
            .filter(|it| !it.waves().is_empty() || !it.fields["pruneLimit"].is_null())?;
        let pause = it.pick([Action::Rest, Action::Wait(Duration::from_secs(25))])?;
        Some(vec![pause, Action::Approve(config.name)])
    }),
    step("revert and redo", 6, |it| {
        let revert = it.edit(vec![Edit::Revert])?.pop()?;
        Some(vec![
            revert.clone(),
            Action::Wait(Duration::from_secs(it.pick([2, 40])?)),
            revert,
        ])
    }),
    step("rotate the source", 3, |it| {
        just(Action::Create(world::source(it.pick(TOKENS)?)))
    }),
    step("delete the source", 2, |_| {
        just(Action::Delete(Address::of(&world::source(""))))
    }),
    step("outage", 5, |it| {
        let namespace = it.object()?.0.namespace;
        let pause = Duration::from_secs(it.pick([5, 40, 400])?);
        let [begin, end] = [true, false].map(|is_out| Action::Outage(namespace.clone(), is_out));
        Some([begin, Action::Wait(pause), end][..it.pick([1, 3, 3])?].into())
    }),
    step("webhook", 3, |it| {
        let notes_time = it.rng.bool();
        just(Action::InstallWebhook(Webhook { notes_time }))
    }),
    step("revoke a right", 4, |it| {
        let account = it.pick([None, Some(ADMIN)])?;
        let plural = it.object()?.0.plural;
        just(Action::Revoke(Revocation { account, plural }))
    }),
    step("fault", 22, |it| {
        just(Action::Fault(Fault::random(&mut it.rng)))
    }),
    step("restart the API server", 2, |_| {
        just(Action::Fault(Fault::RestartApiServer))
    }),
];

fn patch_metadata(it: &mut Author, metadata: Value) -> Option<Vec<Action>> {
    just(Action::Patch(it.subject()?, json!({"metadata": metadata})))
}

fn tamper(it: &mut Author, tampering: Tampering) -> Option<Vec<Action>> {
    just(Action::Tamper(it.own_object()?.0, tampering))
}

/// What one tenant does to what is its own.
pub static TENANT_MOVES: &[Move] = &[
    step("leave or join", 12, |it| {
        let member = one_of(&mut it.rng, ["false", "false", "true"]);
        patch_metadata(it, json!({"labels": {"member": member}}))
    }),
    step("change waves", 4, |it| {
        let env = one_of(&mut it.rng, ["dev", "prod"]);
        patch_metadata(it, json!({"labels": {"env": env}}))
    }),
    step("change an annotation", 7, |it| {
        let choices = [
            json!({"group": null}),
            json!({"group": ""}),
            json!({"group": "a\", \"b\": \"c"}),
            json!({"group": format!("{}-ops", it.tenant)}),
            json!({"plan": "free"}),
            json!({"secrets": r#"{"names": []}"#}),
            json!({"copyFrom": OWN_NAMESPACE, "copyName": KEY_SECRET}),
        ];
        let annotations = one_of(&mut it.rng, choices);
        patch_metadata(it, json!({"annotations": annotations}))
    }),
    step("delete a subject", 3, |it| {
        just(Action::Delete(it.subject()?))
    }),
    step("make a subject again", 3, |it| {
        let subject = it.config()?.kind.subject(it.tenant, "prod");
        let pause = Action::Wait(Duration::from_secs(50));
        Some(vec![
            Action::Delete(it.subject()?),
            pause,
            Action::Create(subject),
        ])
    }),
    step("choose a subject's name", 9, |it| {
        let kind = Some(it.config()?.kind).filter(|kind| kind.plural != "namespaces")?;
        let mut subject = kind.subject(it.pick([BANK, "owners"])?, "prod");
        subject["metadata"]["annotations"]["group"] = format!("{}-devs", it.tenant).into();
        just(Action::Create(subject))
    }),
    step("keep a deleted subject", 3, |it| {
        let subject = it.subject().filter(|it| it.served().has_generation)?;
        let finalizer = json!({"metadata": {"finalizers": ["example.com/keep"]}});
        Some(vec![
            Action::Patch(subject.clone(), finalizer),
            Action::Delete(subject),
        ])
    }),
    step("nest a subject's field", 3, |it| {
        let subject = it.subject().filter(|it| it.served().has_generation)?;
        let nested = (0..150).fold(json!(1), |inner, _| json!([inner]));
        just(Action::Patch(subject, json!({"spec": {"nested": nested}})))
    }),
    step("give a subject an owner", 8, |it| {
        let subject = it.subject()?;
        let (owner, _) = it
            .object()
            .filter(|(it, _)| it.served().namespaced && it.namespace == subject.namespace)?;
        just(Action::Tamper(owner, Tampering::Control(subject)))
    }),
    step("edit an object", 8, |it| {
        let (address, drift) = it.own_object()?;
        just(Action::Patch(address, drift))
    }),
    step("delete an object", 7, |it| {
        just(Action::Delete(it.own_object()?.0))
    }),
    step("edit as the operator", 3, |it| {
        let (address, drift) = it.own_object()?;
        just(Action::Tamper(address, Tampering::Impersonate(drift)))
    }),
    step("strip marks", 3, |it| tamper(it, Tampering::StripMarks)),
    step("replay marks", 3, |it| tamper(it, Tampering::ReplayMarks)),
    step("copy marks", 3, |it| tamper(it, Tampering::CopyMarks)),
    step("own a volume", 3, |it| tamper(it, Tampering::OwnVolume)),
    step("take an object's name", 3, |it| {
        let address = it.own_object()?.0;
        let data = match address.plural {
            "secrets" => json!({"password": ""}),
            "configmaps" => json!({"mode": "own"}),
            _ => return None,
        };
        let object = world::object(&address, json!({"data": data}));
        Some(vec![Action::Delete(address), Action::Create(object)])
    }),
];
