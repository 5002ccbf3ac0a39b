//! A config's templates, compiled together.

use std::collections::BTreeSet;

use nsconfig_api::{Spec, Subject, TemplateScope};
use serde_json::Value;

use crate::analysis::{Analysis, Analyzer, is_literal};
use crate::context::{Context, Input, Role};
use crate::diagnostic::Diagnostic;
use crate::lookup::{Lookup, Lookups};
use crate::objects::ObjectReader;
use crate::output::Origin;
use crate::pass::{ObjectTemplate, Pass, no_secret_to_generate};
use crate::placement::{Home, TARGET_FIELD, check_target};
use crate::relocation::Moved;
use crate::rendering::{Rendering, Source};
use crate::scopes::Scopes;
use crate::secret_names;
use crate::template::{Prelude, StatusWatch, Template};
use crate::time_limit::TimeLimit;
use crate::widening::Restrictions;

pub struct Renderer {
    target: Option<Target>,
    templates: Vec<Entry>,
    types: BTreeSet<(String, String)>,
    is_bundle: bool,
    status: StatusWatch,
}

struct Target {
    template: Template,
    /// The name, where no subject has a say in it.
    fixed: Option<String>,
    creates: bool,
    /// Under `override`, what the templates show without being rendered. So references are right
    /// even while the template that they point into fails.
    moved: Option<Moved>,
}

struct Entry {
    objects: ObjectTemplate,
    scope: TemplateScope,
    ready_when: Option<Template>,
}

impl Renderer {
    pub fn compile(spec: &Spec) -> Result<Self, Diagnostic> {
        if let Some(name) = spec.literal_target() {
            check_target(name)?;
        }
        let prelude = Prelude::compile(spec)?;
        let mut analyzer = Analyzer::of(spec);
        // With an allowance of its own, which the first analysis cannot use up.
        let mut filling = Analyzer::of(spec);
        let mut moved = Moved::default();
        let mut templates = Vec::new();
        let mut types = BTreeSet::new();
        for (index, template) in spec.templates.iter().enumerate() {
            let analysis = analyzer.objects(&template.object_template, template.raw);
            analysis.objects().for_each(|object| moved.note(object));
            types.extend(analysis.objects().filter_map(literal_type));
            let entry = Entry::compile(&prelude, spec, index, &analysis, &mut filling);
            templates.push(entry.map_err(|error| error.concealed_if(may_make_secret(&analysis)))?);
        }
        let target = match &spec.target_namespace {
            Some(target) => Some(Target {
                template: prelude.template(TARGET_FIELD, &target.name)?,
                fixed: Some(Analyzer::for_aggregate(spec).name(&target.name).0)
                    .filter(|name| is_literal(name)),
                creates: target.create,
                moved: target.r#override.then_some(moved),
            }),
            None => None,
        };
        if target.as_ref().is_some_and(|target| target.creates) {
            types.insert(("v1".into(), "Namespace".into()));
        }
        Ok(Self {
            target,
            templates,
            types,
            is_bundle: spec.bundle_namespace().is_some(),
            status: prelude.status_watch(),
        })
    }

    /// The templates that render for each subject.
    pub fn render(&self, subject: &Subject, lookup: &dyn Lookup, scopes: &dyn Scopes) -> Rendering {
        let context = Context::new(Input::Subject(subject));
        let home = match (&self.target, subject.home()) {
            (Some(target), _) => self.target_for(target, &context, lookup, scopes),
            (None, Some(name)) => Home::at(name, Origin::Subject),
            (None, None) => Home::Nowhere(
                "the subject has none to offer: name one in the template, or set spec.targetNamespace",
            ),
        };
        self.run(
            TemplateScope::Subject,
            Pass::new(context, lookup, scopes, home, self.is_bundle),
        )
    }

    /// The `apiVersion` and kind of the objects that the templates spell out.
    pub fn types(&self) -> impl Iterator<Item = (&str, &str)> {
        self.types
            .iter()
            .map(|(api_version, kind)| (api_version.as_str(), kind.as_str()))
    }

    /// Whether any render so far may have depended on a subject's status or `resourceVersion`.
    pub fn has_read_status(&self) -> bool {
        self.status.was_read()
    }

    /// Whether any template has `scope: Config`.
    pub fn has_aggregates(&self) -> bool {
        self.templates
            .iter()
            .any(|entry| entry.scope == TemplateScope::Config)
    }

    /// The templates with `scope: Config`, from all selected subjects in any order.
    pub fn render_aggregate(
        &self,
        subjects: &[&Subject],
        lookup: &dyn Lookup,
        scopes: &dyn Scopes,
    ) -> Rendering {
        let mut subjects = subjects.to_vec();
        subjects.sort_by_key(|&subject| (&subject.name, &subject.namespace));
        let home = match self
            .target
            .as_ref()
            .and_then(|target| target.fixed.as_deref())
        {
            Some(name) => {
                check_target(name).map_or_else(Home::Failed, |()| Home::at(name, Origin::Literal))
            }
            None => Home::Nowhere(
                "`scope: Config` has no subject to offer one: name one in the template, or set a fixed spec.targetNamespace",
            ),
        };
        let context = Context::new(Input::Subjects(&subjects));
        self.run(
            TemplateScope::Config,
            Pass::new(context, lookup, scopes, home, false),
        )
    }

    /// What a template's `readyWhen` says of a live object. `None` where it has none.
    pub fn is_ready(
        &self,
        template: usize,
        object: &Value,
        own_values: Option<&Value>,
    ) -> Option<Result<bool, Diagnostic>> {
        Some(
            self.templates
                .get(template)?
                .ready_when
                .as_ref()?
                .holds_for(object, own_values),
        )
    }

    fn run(&self, scope: TemplateScope, mut pass: Pass) -> Rendering {
        if let Some(target) = &self.target {
            pass.enter_target(target.creates, target.moved.clone());
        }
        let mut time = TimeLimit::default();
        let entries = self.templates.iter().enumerate();
        for (index, entry) in entries.filter(|(_, entry)| entry.scope == scope) {
            let (source, objects) = (Source::Template(index), &entry.objects);
            if let Err(error) = time.run(&objects.template, || pass.render(source, objects)) {
                pass.fail(source, error);
            }
        }
        pass.finish()
    }

    fn target_for(
        &self,
        target: &Target,
        context: &Context<'_>,
        lookup: &dyn Lookup,
        scopes: &dyn Scopes,
    ) -> Home {
        let lookups = Lookups::new(lookup, context).knowing(scopes, self.is_bundle);
        let home = target
            .template
            .execute(context, &lookups)
            .and_then(|mut output| {
                check_target(output.text.trim())?;
                let marks = 0..output.marks.len();
                secret_names::refuse(&target.template, context, &lookups, &output, marks)?;
                target
                    .template
                    .trace(context, &lookups, self.is_bundle, &mut output);
                Ok(Home::Namespace {
                    name: output.text.trim().to_owned(),
                    origin: output.origin(0..output.marks.len()),
                    is_secret: lookups.read_a_secret(),
                })
            });
        home.unwrap_or_else(|error| Home::Failed(error.concealed_if(lookups.read_a_secret())))
    }
}

impl Entry {
    fn compile(
        prelude: &Prelude,
        spec: &Spec,
        index: usize,
        analysis: &Analysis,
        analyzer: &mut Analyzer,
    ) -> Result<Self, Diagnostic> {
        let template = &spec.templates[index];
        let field = |name: &str| format!("spec.templates[{index}].{name}");
        let role = match template.scope {
            TemplateScope::Subject => Role::ForSubject,
            TemplateScope::Config => Role::ForConfig,
        };
        let objects = match template.raw {
            true => Template::raw(&field("objectTemplate"), &template.object_template),
            false => {
                prelude.template_for(role, &field("objectTemplate"), &template.object_template)?
            }
        };
        let generates = !template.generate.is_empty();
        if generates && !analysis.has_unknown_objects && !may_make_secret(analysis) {
            return Err(no_secret_to_generate(&field("generate")));
        }
        let helpers = spec.helpers.as_deref().unwrap_or_default();
        let restrictions = match template.raw {
            true => None,
            false => Restrictions::of(&template.object_template, helpers, analyzer),
        };
        let ready_when = template.ready_when.as_ref();
        let ready_when = ready_when
            .map(|source| prelude.template_for(Role::Readiness, &field("readyWhen"), source));
        Ok(Self {
            objects: ObjectTemplate {
                may_make_secret: may_make_secret(analysis) || objects.may_make_secret(),
                template: objects,
                reader: ObjectReader::one_of(spec.templates.len()),
                restrictions,
                generates,
                is_made_once: template.enforcement == Some(nsconfig_api::Enforcement::Once),
            },
            scope: template.scope,
            ready_when: ready_when.transpose()?,
        })
    }
}

fn literal_type(object: &Value) -> Option<(String, String)> {
    let literal = |field: &str| {
        Some(
            object[field]
                .as_str()
                .filter(|text| is_literal(text))?
                .to_owned(),
        )
    };
    literal("apiVersion").zip(literal("kind"))
}

/// Whatever way YAML spells the kind, and wherever it is computed.
fn may_make_secret(analysis: &Analysis) -> bool {
    let mut kinds = analysis
        .objects()
        .filter_map(|object| object["kind"].as_str());
    kinds.any(|kind| kind == "Secret" || !is_literal(kind))
}
