//! What a spec must keep to beyond its types.

use std::collections::BTreeSet;

use crate::kind::ConfigKind;
use crate::path::FieldPath;
use crate::selection::Selection;
use crate::spec::Spec;
use crate::template::{Generate, Template};

const MAX_ALTERNATIVES: usize = 50;
const MAX_WAVES: usize = 20;
const MAX_EXCEPTIONS: usize = 1000;
/// A namespace, a slash and a name.
const LONGEST_SUBJECT_NAME: usize = 63 + 1 + 253;
/// Kubernetes' limit on the type of a condition.
const LONGEST_CONDITION_TYPE: usize = 316;
const MAX_GENERATED_LENGTH: u32 = 4096;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct SpecError {
    pub field: String,
    pub problem: String,
}

impl SpecError {
    pub fn new(field: impl Into<String>, problem: impl ToString) -> Self {
        Self {
            field: field.into(),
            problem: problem.to_string(),
        }
    }
}

type Checked = Result<(), SpecError>;

fn require(holds: bool, field: &str, problem: &str) -> Checked {
    match holds {
        true => Ok(()),
        false => Err(SpecError::new(field, problem)),
    }
}

/// Whether this can be a ServiceAccount's name or namespace. Both go into an impersonation header.
pub fn is_account_name(name: &str) -> bool {
    !name.is_empty()
        && name
            .bytes()
            .all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
}

pub(crate) fn validate(kind: ConfigKind, spec: &Spec) -> Checked {
    subject(spec)?;
    identity_fields(kind, "spec", &spec.selection)?;
    if let Some(alternatives) = &spec.any_of {
        any_of(kind, alternatives)?;
    }
    if let Some(target) = &spec.target_namespace {
        let is_named = !target.name.trim().is_empty();
        require(is_named, "spec.targetNamespace.name", "must not be empty")?;
    }
    if let Some(account) = &spec.service_account_ref {
        require(
            is_account_name(&account.name) && is_account_name(&account.namespace),
            "spec.serviceAccountRef",
            "name and namespace must be Kubernetes names",
        )?;
    }
    for (index, suspension) in spec.suspend_for.iter().enumerate() {
        let field = format!("spec.suspendFor[{index}].name");
        require(!suspension.name.is_empty(), &field, "must not be empty")?;
    }
    exceptions(spec)?;
    if let Some(condition) = &spec.subject_condition {
        condition_type(condition)?;
    }
    waves(spec)?;
    for (index, entry) in spec.templates.iter().enumerate() {
        template(&format!("spec.templates[{index}]"), entry)?;
    }
    order(spec)
}

fn subject(spec: &Spec) -> Checked {
    let is_needed = spec.kind == ConfigKind::Resource;
    let Some(subject) = &spec.subject else {
        return require(
            !is_needed,
            "spec.subject",
            "a ResourceConfig needs an apiVersion and a kind here",
        );
    };
    require(
        is_needed,
        "spec.subject",
        "only a ResourceConfig has this field",
    )?;
    let is_version = subject.api_version.splitn(2, '/').all(is_account_name);
    require(
        is_version,
        "spec.subject.apiVersion",
        "must read like v1 or apps/v1",
    )?;
    let is_kind = !subject.kind.is_empty()
        && subject
            .kind
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric());
    require(is_kind, "spec.subject.kind", "must read like Deployment")?;
    // An empty one would stand for every namespace.
    let is_name = subject.namespace.as_deref().is_none_or(is_account_name);
    require(
        is_name,
        "spec.subject.namespace",
        "must be a namespace's name",
    )
}

fn identity_fields(kind: ConfigKind, path: &str, selection: &Selection) -> Checked {
    let fields = [
        ("providerName", selection.provider_name.is_some()),
        (
            "identityExtraFieldSelector",
            selection.identity_extra_field_selector.is_some(),
        ),
    ];
    for (field, is_given) in fields {
        require(
            !is_given || kind == ConfigKind::User,
            &format!("{path}.{field}"),
            "only a UserConfig has this field",
        )?;
    }
    Ok(())
}

fn any_of(kind: ConfigKind, alternatives: &[Selection]) -> Checked {
    require(
        (1..=MAX_ALTERNATIVES).contains(&alternatives.len()),
        "spec.anyOf",
        &format!("must not be empty, and takes at most {MAX_ALTERNATIVES} entries"),
    )?;
    for (index, selection) in alternatives.iter().enumerate() {
        let path = format!("spec.anyOf[{index}]");
        identity_fields(kind, &path, selection)?;
        let problem = "must not be empty: it would select every subject";
        require(!selection.is_empty(), &path, problem)?;
    }
    Ok(())
}

fn exceptions(spec: &Spec) -> Checked {
    require(
        spec.values_for.len() <= MAX_EXCEPTIONS,
        "spec.valuesFor",
        &format!("takes at most {MAX_EXCEPTIONS} entries"),
    )?;
    for (index, exception) in spec.values_for.iter().enumerate() {
        require(
            (1..=LONGEST_SUBJECT_NAME).contains(&exception.name.len()),
            &format!("spec.valuesFor[{index}].name"),
            "must be a subject's name",
        )?;
    }
    Ok(())
}

fn condition_type(text: &str) -> Checked {
    let is_word = |word: &str| {
        let is_inner = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        word.chars().all(is_inner)
            && word.starts_with(|c: char| c.is_ascii_alphanumeric())
            && word.ends_with(|c: char| c.is_ascii_alphanumeric())
    };
    require(
        text.len() <= LONGEST_CONDITION_TYPE && text.splitn(2, '/').all(is_word),
        "spec.subjectCondition",
        "must read like Provisioned or example.com/Provisioned",
    )
}

fn waves(spec: &Spec) -> Checked {
    require(
        spec.waves().len() <= MAX_WAVES,
        "spec.rollout.waves",
        &format!("takes at most {MAX_WAVES} waves"),
    )?;
    for (index, wave) in spec.waves().iter().enumerate() {
        require(
            wave.selector.is_none() || wave.size.is_none(),
            &format!("spec.rollout.waves[{index}]"),
            "takes a selector or a size, not both",
        )?;
    }
    Ok(())
}

fn template(path: &str, template: &Template) -> Checked {
    for (position, excluded) in template.excluded_paths.iter().enumerate() {
        excluded
            .parse::<FieldPath>()
            .map_err(|error| SpecError::new(format!("{path}.excludedPaths[{position}]"), error))?;
    }
    for (field, text) in [
        ("name", &template.name),
        ("readyWhen", &template.ready_when),
    ] {
        let is_blank = text.as_ref().is_some_and(|text| text.trim().is_empty());
        require(!is_blank, &format!("{path}.{field}"), "must not be empty")?;
    }
    for (key, generate) in &template.generate {
        generated_key(&format!("{path}.generate['{key}']"), key, generate)?;
    }
    Ok(())
}

fn generated_key(path: &str, key: &str, generate: &Generate) -> Checked {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    require(
        (1..=253).contains(&key.len()) && key.bytes().all(is_allowed),
        path,
        "a Secret's key is up to 253 letters, digits, `-`, `_` and `.`",
    )?;
    require(
        (1..=MAX_GENERATED_LENGTH).contains(&generate.length),
        &format!("{path}.length"),
        &format!("must be from 1 to {MAX_GENERATED_LENGTH}"),
    )?;
    // Read as characters, a range or the name of a set would give a weak value without a word.
    let characters = generate.characters();
    let distinct: BTreeSet<char> = characters.chars().collect();
    let is_shorthand = ["hex", "base64", "numeric", "ascii"].contains(&characters)
        || ["a-z", "A-Z", "a-f", "A-F", "0-9"]
            .iter()
            .any(|range| characters.contains(range));
    require(
        distinct.len() >= 2 && distinct.len() == characters.chars().count() && !is_shorthand,
        &format!("{path}.charset"),
        "must spell out at least two characters, each once, as 0123456789abcdef",
    )
}

/// Names are unique, and `after` leads to known names and never in a circle.
fn order(spec: &Spec) -> Checked {
    let mut names = BTreeSet::new();
    for (index, template) in spec.templates.iter().enumerate() {
        if let Some(name) = &template.name {
            let problem = format!("another template is called {name:?}");
            let field = format!("spec.templates[{index}].name");
            require(names.insert(name), &field, &problem)?;
        }
    }
    for (index, template) in spec.templates.iter().enumerate() {
        if let Some(unknown) = template.after.iter().find(|name| !names.contains(name)) {
            let field = format!("spec.templates[{index}].after");
            let problem = format!("no template is called {unknown:?}");
            return Err(SpecError::new(field, problem));
        }
    }
    let Some(cycle) = find_cycle(&spec.dependencies()) else {
        return Ok(());
    };
    let name = |index: &usize| spec.templates[*index].name.as_deref();
    let names: Vec<&str> = cycle.iter().chain(&cycle[..1]).filter_map(name).collect();
    Err(SpecError::new(
        format!("spec.templates[{}].after", cycle[0]),
        format!("forms a cycle: {}", names.join(" after ")),
    ))
}

/// A depth-first search on a stack of its own, since a chain can be as long as a config.
fn find_cycle(dependencies: &[Vec<usize>]) -> Option<Vec<usize>> {
    let mut followed = vec![0; dependencies.len()];
    let mut is_on_path = vec![false; dependencies.len()];
    for start in 0..dependencies.len() {
        let mut path = vec![start];
        while let Some(&current) = path.last() {
            is_on_path[current] = true;
            let Some(&next) = dependencies[current].get(followed[current]) else {
                is_on_path[current] = false;
                path.pop();
                continue;
            };
            followed[current] += 1;
            if is_on_path[next] {
                return Some(path.into_iter().skip_while(|at| *at != next).collect());
            }
            path.push(next);
        }
    }
    None
}
