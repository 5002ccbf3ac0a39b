//! Histories of one config over enough subjects for waves and for the default budget.

use std::time::Duration;

use fastrand::Rng;
use nsconfig_histories::{Fault, HUB, Key};
use serde_json::{Value, json};

pub const SUBJECTS: usize = 14;
/// The subjects before each of these belong to a stated wave, which soaks for this long. The rest follow.
pub const WAVES: [(usize, Duration); 2] =
    [(2, Duration::from_secs(20)), (5, Duration::from_secs(10))];
const ROUNDS: usize = 3;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spec {
    /// A ResourceConfig for Teams, and not a NamespaceConfig.
    pub is_for_teams: bool,
    pub has_waves: bool,
    /// The second wave waits for approval.
    pub is_gated: bool,
    pub has_once: bool,
    pub has_aggregate: bool,
    pub prune_limit: Option<usize>,
    /// No two edits share one, but for a revert.
    pub version: u32,
    /// The server refuses what it renders for the first wave.
    pub is_bad: bool,
    /// A slip in the selector leaves only the first wave's subjects.
    pub is_narrow: bool,
    pub suspended_for: Option<usize>,
}

#[derive(Clone, Debug)]
pub enum Step {
    Apply(Spec),
    /// A forced sync, with this gap.
    Replace(Duration),
    SetMember(usize, bool),
    EditObject(usize),
    DeleteObject(usize),
    /// Deletes the object that is made only once.
    DeleteOnce(usize),
    Pause(Duration),
    Fault(Fault),
}

pub fn wave_of(subject: usize) -> usize {
    WAVES.iter().filter(|(end, _)| subject >= *end).count()
}

pub fn name_of(subject: usize) -> String {
    format!("$ID-s{subject:02}")
}

impl Spec {
    pub fn key(&self) -> Key {
        let resource = if self.is_for_teams {
            "resourceconfigs"
        } else {
            "namespaceconfigs"
        };
        Key::new(resource, "", "$ID-fleet")
    }

    pub fn object(&self, template: &str, subject: usize) -> Key {
        let name = name_of(subject);
        let namespace = if self.is_for_teams { HUB } else { &name };
        Key::new("configmaps", namespace, &format!("{template}-{name}"))
    }

    pub fn manifest(&self) -> Value {
        let namespace = if self.is_for_teams {
            HUB
        } else {
            "{{ .Name }}"
        };
        let config_map = |name: &str, namespace: &str, data: &str| {
            format!(
                "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: '{name}', namespace: '{namespace}'}}\ndata:\n  {data}\n"
            )
        };
        let mut data = format!("version: v{}", self.version);
        if self.is_bad {
            data += "\n  {{ if eq .Labels.wave \"0\" }}bad key: x{{ end }}";
        }
        let mut templates =
            vec![json!({"objectTemplate": config_map("app-{{ .Name }}", namespace, &data)})];
        if self.has_once {
            let text = config_map("once-{{ .Name }}", namespace, "job: done");
            templates.push(json!({"objectTemplate": text, "enforcement": "Once"}));
        }
        if self.has_aggregate {
            let text = config_map(
                "members",
                HUB,
                "names: '{{ range .Subjects }}{{ .Name }} {{ end }}.'",
            );
            templates.push(json!({"objectTemplate": text, "scope": "Config"}));
        }
        let mut spec =
            json!({"labelSelector": {"matchLabels": {"member": "true"}}, "templates": templates});
        if self.is_narrow {
            spec["labelSelector"]["matchLabels"]["wave"] = "0".into();
        }
        if self.is_for_teams {
            spec["subject"] = json!({"apiVersion": "example.com/v1", "kind": "Team"});
        }
        if self.has_waves {
            let wave = |(index, (_, soak)): (usize, &(usize, Duration))| json!({"selector": {"matchLabels": {"wave": index.to_string()}}, "soak": format!("{}s", soak.as_secs())});
            spec["rollout"] = json!({"waves": Vec::from_iter(WAVES.iter().enumerate().map(wave))});
        }
        if self.is_gated {
            spec["rollout"]["waves"][1]["approval"] = true.into();
        }
        if let Some(limit) = self.prune_limit {
            spec["pruneLimit"] = limit.into();
        }
        if let Some(subject) = self.suspended_for {
            spec["suspendFor"] = json!([{"name": name_of(subject)}]);
        }
        json!({"spec": spec})
    }
}

pub fn generate(seed: u64) -> Vec<Vec<Step>> {
    let mut rng = Rng::with_seed(seed);
    let has_waves = rng.bool();
    let mut spec = Spec {
        has_waves,
        is_gated: has_waves && rng.u8(..3) == 0,
        is_for_teams: rng.u8(..4) == 0,
        has_once: rng.u8(..3) == 0,
        has_aggregate: rng.u8(..3) == 0 && !has_waves,
        prune_limit: (rng.u8(..3) == 0).then_some(3),
        ..Spec::default()
    };
    let mut edits = 0;
    let mut round = |number| {
        let mut steps = Vec::new();
        let at_rest = spec.clone();
        if number == 0 {
            steps.push(Step::Apply(spec.clone()));
        }
        for _ in 0..if number == 0 { 0 } else { rng.u32(2..6) } {
            edits += 1;
            steps.push(change(&mut rng, &mut spec, &at_rest, edits));
        }
        for _ in 0..rng.u32(1..4) {
            let pause = Step::Pause(Duration::from_millis([20, 300, 1000, 2500][rng.usize(..4)]));
            steps.insert(rng.usize(..=steps.len()), pause);
            // The lease keeps two leaders from spending one budget, or releasing one wave.
            let fault = Fault::random(&mut rng);
            if !matches!(fault, Fault::TwoLeaders(_)) {
                steps.insert(rng.usize(..=steps.len()), Step::Fault(fault));
            }
        }
        steps
    };
    (0..ROUNDS).map(&mut round).collect()
}

fn change(rng: &mut Rng, spec: &mut Spec, at_rest: &Spec, edit: u32) -> Step {
    let anyone = rng.usize(..SUBJECTS);
    // Who is in a stated wave stays the same, so that it is plain when a wave has ended.
    let follower = rng.usize(WAVES[1].0..SUBJECTS);
    match rng.u8(..14) {
        0 | 1 => return Step::SetMember(follower, rng.u8(..3) == 0),
        2 => return Step::EditObject(anyone),
        3 => return Step::DeleteObject(anyone),
        4 => return Step::DeleteOnce(anyone),
        5 => return Step::Replace(Duration::from_millis(rng.u64(..800))),
        6 => spec.suspended_for = spec.suspended_for.xor(Some(follower)),
        7..10 if !spec.has_waves => spec.is_narrow = !spec.is_narrow,
        7 => {
            spec.version = at_rest.version;
            spec.is_bad = at_rest.is_bad;
        }
        _ => {
            spec.version = edit;
            spec.is_bad = spec.has_waves && rng.u8(..3) == 0;
        }
    }
    Step::Apply(spec.clone())
}
