//! What one config may write and look up.

use std::cell::RefCell;
use std::collections::BTreeSet;

use nsconfig_api::{Subject, Template, TemplateScope};
use nsconfig_core::config::Config;
use nsconfig_object::ObjectKey;
use nsconfig_renderer::{
    Analysis, Analyzer, Document, GivenObjects, Lookup, LookupError, Query, SUBJECT_NAME,
    SUBJECT_NAMESPACE, Scopes, Source, UNKNOWN, is_literal,
};
use serde_json::{Value, json};

/// Names may hold [`SUBJECT_NAME`] and [`UNKNOWN`].
pub struct Needs<'a> {
    pub config: &'a Config,
    /// Where objects that name no namespace go.
    pub home: String,
    pub objects: Vec<(Value, Template)>,
    pub lookups: Vec<Query>,
}

/// Notes each question, and answers it from the files.
struct Recorder<'a>(&'a GivenObjects, RefCell<Vec<Query>>);

impl Lookup for Recorder<'_> {
    fn lookup(&self, query: &Query) -> Result<Option<Document>, LookupError> {
        self.1.borrow_mut().push(query.clone());
        self.0.lookup(query)
    }
}

impl<'a> Needs<'a> {
    pub fn of(
        config: &'a Config,
        scopes: &dyn Scopes,
        given: &GivenObjects,
        errors: &mut Vec<String>,
    ) -> Self {
        let spec = &config.spec;
        let mut analyzer = Analyzer::of(spec);
        let mut needs = Self {
            config,
            home: config
                .subjects
                .namespace
                .as_deref()
                .unwrap_or(SUBJECT_NAME)
                .into(),
            objects: Vec::new(),
            lookups: Vec::new(),
        };
        if let Some(target) = &spec.target_namespace {
            let (name, analysis) = analyzer.name(&target.name);
            let namespace =
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
            let policies = Template {
                deletion_policy: target.deletion_policy,
                ..Template::default()
            };
            needs
                .objects
                .extend(target.create.then_some((namespace, policies)));
            needs.home = name;
            needs.lookups = analysis.lookups;
        }
        for selection in [&spec.selection]
            .into_iter()
            .chain(spec.any_of.iter().flatten())
        {
            let labels = selection.label_match_template.values();
            for text in labels.chain(selection.annotation_match_template.values()) {
                needs.lookups.extend(analyzer.name(text).1.lookups);
            }
        }
        let analyses: Vec<Analysis> = (spec.templates.iter())
            .map(|template| analyzer.objects(&template.object_template, template.raw))
            .collect();
        needs.lookups.extend(
            analyses
                .iter()
                .flat_map(|analysis| analysis.lookups.clone()),
        );
        for (index, (template, analysis)) in spec.templates.iter().zip(&analyses).enumerate() {
            let is_known = |value: &Value| value.as_str().is_some_and(is_literal);
            let has_type =
                |object: &Value| is_known(&object["apiVersion"]) && is_known(&object["kind"]);
            let (mut objects, untyped): (Vec<_>, Vec<_>) =
                analysis.objects().cloned().partition(has_type);
            if analysis.has_unknown_objects || analysis.has_unknown_lookups || !untyped.is_empty() {
                let rendered = needs.render(index, scopes, given);
                if rendered.is_empty() {
                    errors.push(format!(
                        "{}: the kinds of spec.templates[{index}] cannot be told from its text; add a subject that it renders for, and what it looks up, with -f",
                        config.id
                    ));
                }
                objects.extend(rendered);
            }
            needs
                .objects
                .extend(objects.into_iter().map(|object| (object, template.clone())));
        }
        needs
    }

    /// What a template gives the subjects in the files. Its lookups are noted.
    fn render(&mut self, index: usize, scopes: &dyn Scopes, given: &GivenObjects) -> Vec<Value> {
        let config = self.config;
        let mut objects = Vec::new();
        let (api_version, kind) = config.spec.subject_type();
        let subjects: Vec<Subject> = match config.bundle_namespace() {
            Some(name) => vec![Subject::absent_namespace(name)],
            None => (given
                .of_kind(api_version, kind)
                .map(|object| Subject::new(config.id.kind(), &object)))
            .collect(),
        };
        // A render does not tell which template asked, and the text of others gives narrower rights.
        let plain = BTreeSet::from_iter(self.lookups.iter().map(|query| query.kind.clone()));
        for subject in &subjects {
            let recorder = Recorder(given, RefCell::default());
            let rendering = match config.spec.templates[index].scope {
                TemplateScope::Subject => config.renderer.render(subject, &recorder, scopes),
                TemplateScope::Config => {
                    config
                        .renderer
                        .render_aggregate(&[subject], &recorder, scopes)
                }
            };
            // Another subject may be given other names.
            let general = |name: &str| match name {
                "" => String::new(),
                _ if name == &*subject.name => SUBJECT_NAME.to_owned(),
                _ => UNKNOWN.to_owned(),
            };
            let rendered = rendering.objects.into_iter().chain(rendering.unplaced);
            for mut rendered in rendered.filter(|r| r.source == Source::Template(index)) {
                for pointer in ["/metadata/name", "/metadata/namespace", "/roleRef/name"] {
                    if let Some(Value::String(name)) = rendered.object.pointer_mut(pointer) {
                        *name = general(name);
                    }
                }
                objects.push(rendered.object);
            }
            for query in recorder
                .1
                .take()
                .into_iter()
                .filter(|query| !plain.contains(&query.kind))
            {
                let (namespace, name) = (general(&query.namespace), general(&query.name));
                self.lookups.push(Query {
                    namespace,
                    name,
                    ..query
                });
            }
        }
        objects
    }

    /// A bundle has one subject, whose name is known.
    pub fn resolved(&self, name: &str) -> String {
        let name = name.replace(
            SUBJECT_NAMESPACE,
            self.config.subjects.namespace.as_deref().unwrap_or(UNKNOWN),
        );
        name.replace(
            SUBJECT_NAME,
            self.config.bundle_namespace().unwrap_or(SUBJECT_NAME),
        )
    }

    /// Whether it is a selected subject, which is never made or deleted.
    pub fn is_subject(&self, key: &ObjectKey) -> bool {
        key.name == SUBJECT_NAME
            && key.kind == self.config.subjects.kind()
            && self.config.bundle_namespace().is_none()
    }
}
