//! A config's templates, compiled together.

use std::time::{Duration, Instant};

use nsconfig_api::{Spec, Subject, TemplateScope};
use serde_json::Value;

use crate::analysis::{Analysis, Analyzer, is_literal};
use crate::context::{Context, Input, Role};
use crate::diagnostic::Diagnostic;
use crate::limits::{MAX_TEMPLATES, MAX_TIME, MAX_TIME_COUNTED};
use crate::lookup::{Lookup, Lookups};
use crate::objects::ObjectReader;
use crate::output::Origin;
use crate::pass::{ObjectTemplate, Pass};
use crate::placement::{Home, TARGET_FIELD, check_target};
use crate::relocation::Moved;
use crate::rendering::{Rendering, Source};
use crate::scopes::Scopes;
use crate::template::{Prelude, Template};

pub struct Renderer {
    target: Option<Target>,
    templates: Vec<Entry>,
    is_bundle: bool,
}

struct Target {
    template: Template,
    /// The name, where it is the same for every subject.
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
        if spec.templates.len() > MAX_TEMPLATES {
            let message = format!("the config passes the limit of {MAX_TEMPLATES} templates");
            return Err(Diagnostic::new("spec.templates", message));
        }
        if let Some(name) = spec.literal_target() {
            check_target(name)?;
        }
        let prelude = Prelude::compile(spec)?;
        let mut analyzer = Analyzer::of(spec);
        let mut moved = Moved::default();
        let mut templates = Vec::new();
        for (index, template) in spec.templates.iter().enumerate() {
            let analysis = analyzer.objects(&template.object_template, template.raw);
            analysis.objects().for_each(|object| moved.note(object));
            let makes_secret = may_make_secret(&analysis);
            let entry = Entry::compile(&prelude, index, template, makes_secret);
            templates.push(entry.map_err(|error| error.concealed_if(makes_secret))?);
        }
        let target = match &spec.target_namespace {
            Some(target) => Some(Target {
                template: prelude.template(TARGET_FIELD, &target.name)?,
                fixed: Some(analyzer.name(&target.name).0).filter(|name| is_literal(name)),
                creates: target.create,
                moved: target.r#override.then_some(moved),
            }),
            None => None,
        };
        Ok(Self {
            target,
            templates,
            is_bundle: spec.bundle_namespace().is_some(),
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
    pub fn is_ready(&self, template: usize, object: &Value) -> Option<Result<bool, Diagnostic>> {
        Some(
            self.templates
                .get(template)?
                .ready_when
                .as_ref()?
                .holds_for(object),
        )
    }

    fn run(&self, scope: TemplateScope, mut pass: Pass) -> Rendering {
        if let Some(target) = &self.target {
            pass.enter_target(target.creates, target.moved.clone());
        }
        let mut spent = Duration::ZERO;
        let entries = self.templates.iter().enumerate();
        for (index, entry) in entries.filter(|(_, entry)| entry.scope == scope) {
            let (source, start) = (Source::Template(index), Instant::now());
            if spent >= MAX_TIME {
                let message = format!(
                    "the templates before this one pass the limit on time ({MAX_TIME:?} for one subject)"
                );
                pass.fail(
                    source,
                    Diagnostic::new(entry.objects.template.field(), message),
                );
                continue;
            }
            pass.render(source, &entry.objects);
            spent += start.elapsed().min(MAX_TIME_COUNTED);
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
        index: usize,
        template: &nsconfig_api::Template,
        makes_secret: bool,
    ) -> Result<Self, Diagnostic> {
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
        let ready_when = template.ready_when.as_ref();
        let ready_when = ready_when
            .map(|source| prelude.template_for(Role::Readiness, &field("readyWhen"), source));
        Ok(Self {
            objects: ObjectTemplate {
                may_make_secret: makes_secret || objects.may_make_secret(),
                template: objects,
                reader: ObjectReader::default(),
            },
            scope: template.scope,
            ready_when: ready_when.transpose()?,
        })
    }
}

/// Whatever way YAML spells the kind, and wherever it is computed.
fn may_make_secret(analysis: &Analysis) -> bool {
    let mut kinds = analysis
        .objects()
        .filter_map(|object| object["kind"].as_str());
    kinds.any(|kind| kind == "Secret" || !is_literal(kind))
}
