//! The settings, filters and functions that every Jinja template has.

use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Rest, ValueOrKwargs};
use minijinja::{AutoEscape, Environment, State, UndefinedBehavior, Value, filters, tests};

use nsconfig_gotemplate::Text;

use super::convert::Opaque;
use super::{guards, helpers, kept};
use crate::limits::engine_limits;
use crate::output::Origin;

pub(super) fn shared() -> &'static Environment<'static> {
    static SHARED: LazyLock<Environment<'static>> = LazyLock::new(build);
    &SHARED
}

pub(super) fn has_filter(environment: &Environment<'_>, name: &str) -> bool {
    let mut state = environment.empty_state();
    let answer = state.perform_test("filter", &[name.into()]);
    answer.unwrap_or(false)
}

fn build() -> Environment<'static> {
    let mut environment = Environment::new();
    let syntax = SyntaxConfig::builder().keep_trailing_newline(true).build();
    environment.set_syntax(syntax.expect("the delimiters are the default ones"));
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    // This escapes nothing. It makes macros and captured blocks give safe strings.
    environment.set_auto_escape_callback(|_| AutoEscape::Custom("yaml".into()));
    environment.set_formatter(helpers::print);
    environment.set_unknown_method_callback(helpers::method);
    environment.set_debug(true);
    environment.set_fuel(Some(engine_limits().steps as u64));
    environment.set_recursion_limit(engine_limits().depth);
    environment.remove_global("debug");
    environment.remove_filter("pprint");
    adapt_builtins(&mut environment);
    add_guards(&mut environment);
    add_helpers(&mut environment);
    environment
}

fn adapt_builtins(environment: &mut Environment<'static>) {
    for (name, filter) in [
        ("capitalize", Value::from_function(filters::capitalize)),
        ("float", Value::from_function(filters::float)),
        ("int", Value::from_function(filters::int)),
        ("format", Value::from_function(filters::format)),
        ("lines", Value::from_function(filters::lines)),
        ("lower", Value::from_function(filters::lower)),
        ("replace", Value::from_function(filters::replace)),
        ("split", Value::from_function(filters::split)),
        ("title", Value::from_function(filters::title)),
        ("upper", Value::from_function(filters::upper)),
    ] {
        environment.add_filter(name, move |state: &mut State, args: Rest<ValueOrKwargs>| {
            helpers::on_plain_text(state, &filter, &args.into_values())
        });
    }
    for (name, filter) in [
        ("dictsort", Value::from_function(filters::dictsort)),
        ("groupby", Value::from_function(filters::groupby)),
        ("indent", Value::from_function(filters::indent)),
        ("max", Value::from_function(filters::max)),
        ("min", Value::from_function(filters::min)),
        ("sort", Value::from_function(filters::sort)),
        ("unique", Value::from_function(filters::unique)),
        ("string", Value::from_function(filters::string)),
    ] {
        environment.add_filter(name, move |state: &mut State, args: Rest<ValueOrKwargs>| {
            helpers::paid_for(state, &filter, &args.into_values())
        });
    }
    for (name, test) in [
        ("startingwith", Value::from_function(tests::is_startingwith)),
        ("endingwith", Value::from_function(tests::is_endingwith)),
        ("in", Value::from_function(tests::is_in)),
        ("eq", Value::from_function(tests::is_eq)),
        ("equalto", Value::from_function(tests::is_eq)),
        ("ne", Value::from_function(tests::is_ne)),
    ] {
        environment.add_test(name, move |state: &mut State, args: Rest<Value>| {
            helpers::on_plain_text(state, &test, &args).map(|answer| answer.is_true())
        });
    }
    for name in ["length", "count"] {
        environment.add_filter(name, |state: &State, value: &Value| match value.is_safe() {
            true => filters::length(&helpers::unshifted(state, value, 0)?),
            false => filters::length(value),
        });
    }
    environment.add_filter("join", helpers::join);
    environment.add_filter("trim", helpers::trim);
    environment.add_filter("tojson", helpers::tojson);
    // Templates for HTML add `safe` by habit. It must not turn a subject's text into structure.
    environment.add_filter("safe", |value: Value| value);
    for name in ["e", "escape"] {
        environment.add_filter(name, |state: &State, value: &Value| {
            helpers::call(state, "html", [value])
        });
    }
}

fn add_guards(environment: &mut Environment<'static>) {
    environment.add_function(guards::NAMESPACE, minijinja::functions::namespace);
    environment.add_filter(guards::COMPARED, helpers::compared);
    environment.add_filter(guards::ALL, |_: Value| {
        Value::from_object(Opaque(Text::literal("").into()))
    });
    for (name, origin) in [
        (guards::LITERAL, Origin::Literal),
        (guards::LOOKED_UP, Origin::LookedUp),
    ] {
        environment.add_filter(name, move |state: &State, value: Value| {
            helpers::announce(state, value, origin)
        });
    }
    environment.add_filter(kept::CHECK, kept::variable);
    environment.add_filter(kept::OPERAND, |state: &State, value: Value| {
        kept::check(state, &value, 0)?;
        helpers::unshifted(state, &value, 0)
    });
    environment.add_filter(kept::COPY, |state: &State, value: Value| {
        kept::copy(state, &value, 0)
    });
}

/// Where Jinja has the name already, Jinja's meaning stands.
fn add_helpers(environment: &mut Environment<'static>) {
    environment.add_filter(
        "required",
        |state: &State, value: &Value, message: &Value| helpers::required(state, message, value),
    );
    environment.add_function("required", helpers::required);
    for name in nsconfig_gotemplate::function_names() {
        if !has_filter(environment, name) {
            environment.add_filter(
                name,
                move |state: &State, value: &Value, args: Rest<Value>| {
                    helpers::call(state, name, args.iter().chain([value]))
                },
            );
        }
        if environment.globals().all(|(global, _)| global != name) {
            environment.add_function(name, move |state: &State, args: Rest<Value>| {
                helpers::call(state, name, args.iter())
            });
        }
    }
}
