//! The steps that one of two runs has and the other lacks.

use std::time::Duration;

use serde_json::json;

use super::author::Author;
use super::moves::{Move, just, step};
use crate::history::blueprints;
use crate::history::config::{Config, Edit};
use crate::history::world;
use crate::history::{Action, Churn, Noise};
use crate::store::Address;
use crate::store::rights::TEAM;

fn noise(noise: Noise) -> Option<Vec<Action>> {
    just(Action::Noise(noise))
}

pub static NOISES: &[Move] = &[
    step("rename", 3, |it| noise(Noise::Rename(it.config()?.name))),
    step("split or merge", 8, |it| {
        noise(Noise::Divide(
            it.config().filter(Config::can_be_split)?.name,
        ))
    }),
    step("reorder", 2, |it| noise(Noise::Reorder(it.config()?.name))),
    step("forced sync", 2, |it| {
        noise(Noise::ForceSync(it.config()?.name))
    }),
    step("forced sync of a subject", 4, |it| {
        noise(Noise::Remake(
            it.subject().filter(|it| it.plural != "namespaces")?,
        ))
    }),
    step("forced sync of the source", 2, |_| {
        noise(Noise::Remake(Address::of(&world::source(""))))
    }),
    step("flapping label", 2, |it| noise(Noise::Flap(it.subject()?))),
    step("slip that is undone", 3, |it| {
        let (config, blueprint) = (it.config()?, it.template()?.blueprint);
        let edit = match blueprint.feature {
            "password" => Edit::SetIn(blueprint, "generate", json!({"pasword": {}})),
            // What came after the template would be free to go ahead.
            _ if it.rng.bool() && !config.has_order() => Edit::Remove(blueprint),
            _ => Edit::Set("labelSelector", json!({"matchLabels": {"member": "ture"}})),
        };
        noise(Noise::Slip(config.name, edit))
    }),
    step("restart", 2, |_| noise(Noise::Restart)),
    step("fail over", 2, |_| noise(Noise::FailOver)),
    step("restore", 3, |it| {
        let is_beside_operator = it.rng.bool();
        noise(Noise::Restore { is_beside_operator })
    }),
    step("delete what is stored", 2, |_| noise(Noise::DeleteStored)),
    step("delete the key", 1, |_| noise(Noise::DeleteKey)),
];

fn churn(churn: Churn) -> Option<Vec<Action>> {
    just(Action::Churn(churn))
}

pub static CHURNS: &[Move] = &[
    step("status updates", 1, |it| {
        let period = Duration::from_millis(it.pick([20, 20, 1000])?);
        churn(Churn::StatusUpdates(it.config()?.kind, period))
    }),
    step("previews come and go", 3, |it| {
        let period = Duration::from_secs(it.pick([2, 6])?);
        churn(Churn::Previews(
            it.config()?.kind,
            it.pick(["dev", "prod"])?,
            period,
        ))
    }),
    step("other configs' edits", 1, |_| {
        churn(Churn::Edits(Duration::from_secs(3)))
    }),
    step("crowd", 1, |it| {
        churn(Churn::Crowd(it.pick([20_000, 100_000])?))
    }),
];

/// The config of this name always runs as the team's account.
fn as_team(it: &Author, edits: Vec<Edit>) -> Option<Vec<Action>> {
    just(Action::Apply(TEAM, it.config()?.kind, edits))
}

pub static TEAM_MOVES: &[Move] = &[
    step("a team renders the same", 3, |it| {
        let edits = it.imitation()?;
        as_team(it, edits)
    }),
    step("a team's config is broken", 1, |it| {
        let mut edits = it.imitation()?;
        edits.push(Edit::SyntaxError(true));
        as_team(it, edits)
    }),
    step("a team looks around", 2, |it| {
        let blueprint =
            blueprints::named(it.pick(["report", "guessed secret", "copied secret"])?);
        as_team(it, vec![Edit::Add(blueprint)])
    }),
];
