//! The table of functions, and how one is called.

mod args;
mod builtin;
mod case;
mod compare;
mod crypto;
mod dates;
mod dicts;
mod encoding;
mod formats;
mod inspect;
mod lists;
mod numbers;
mod paths;
mod patterns;
mod strings;
mod urls;
mod versions;
mod words;

use std::{collections::BTreeMap, sync::LazyLock};

pub(crate) use args::Call;

use crate::{Budget, Error, ErrorKind, Host, Result, Value, format};

type Native = fn(&mut Call) -> Result<Value>;

/// As the most arguments that a function takes: no limit.
const MANY: usize = usize::MAX;

pub struct Function {
    pub name: &'static str,
    alias: Option<&'static str>,
    min_args: usize,
    max_args: usize,
    pub(crate) body: Body,
}

#[derive(Clone, Copy)]
pub(crate) enum Body {
    Plain(Native),
    /// Changes its first argument.
    Mutating(Native),
    /// Evaluates its arguments until one has this truth: `and`, `or`.
    Until(bool),
    Include,
    Tpl,
}

const fn special(name: &'static str, min_args: usize, max_args: usize, body: Body) -> Function {
    Function {
        name,
        alias: None,
        min_args,
        max_args,
        body,
    }
}

const fn between(name: &'static str, min_args: usize, max_args: usize, body: Native) -> Function {
    special(name, min_args, max_args, Body::Plain(body))
}

const fn fixed(name: &'static str, args: usize, body: Native) -> Function {
    between(name, args, args, body)
}

const fn variadic(name: &'static str, min_args: usize, body: Native) -> Function {
    between(name, min_args, MANY, body)
}

static TABLE: LazyLock<BTreeMap<&str, &Function>> = LazyLock::new(|| {
    [
        builtin::FUNCTIONS,
        case::FUNCTIONS,
        compare::FUNCTIONS,
        crypto::FUNCTIONS,
        dates::FUNCTIONS,
        dicts::FUNCTIONS,
        encoding::FUNCTIONS,
        formats::FUNCTIONS,
        inspect::FUNCTIONS,
        lists::FUNCTIONS,
        numbers::FUNCTIONS,
        paths::FUNCTIONS,
        patterns::FUNCTIONS,
        strings::FUNCTIONS,
        urls::FUNCTIONS,
        versions::FUNCTIONS,
        words::FUNCTIONS,
    ]
    .into_iter()
    .flatten()
    .flat_map(|function| {
        [Some(function.name), function.alias]
            .into_iter()
            .flatten()
            .map(move |name| (name, function))
    })
    .collect()
});

/// Functions of Sprig that are left out, by what their result depends on.
const UNREPEATABLE: [(&str, &str); 3] = [
    (
        "chance",
        "bcrypt encryptAES genCA genCAWithKey genPrivateKey genSelfSignedCert \
         genSelfSignedCertWithKey genSignedCert genSignedCertWithKey htpasswd randAlpha \
         randAlphaNum randAscii randBytes randInt randNumeric shuffle uuidv4",
    ),
    (
        "the clock",
        "ago date dateInZone date_in_zone dateModify date_modify htmlDate htmlDateInZone now",
    ),
    ("the machine that it runs on", "env expandenv getHostByName"),
];

pub(crate) fn find(name: &str) -> Result<&'static Function> {
    if let Some(function) = TABLE.get(name) {
        return Ok(function);
    }
    let refusal = UNREPEATABLE
        .iter()
        .find(|(_, names)| names.split(' ').any(|n| n == name));
    Err(match refusal {
        Some((cause, _)) => Error::new(
            ErrorKind::Unrepeatable,
            format!(
                "`{name}` is refused: its result can depend on {cause}, \
                 so objects would be rewritten for ever"
            ),
        )
        .with_hint(match *cause {
            "chance" => "for a random value that is made once, give a Secret's template `generate: {password: {length: 32}}`; `lookup` can pass it on",
            _ => "keep such a value in spec.values, or in a ConfigMap that `lookup` reads",
        }),
        None => Error::new(
            ErrorKind::Syntax,
            format!("function `{name}` is not defined"),
        )
        .suggest("", name, TABLE.keys().copied()),
    })
}

impl Function {
    /// Adds a second name. Most of Sprig's `must` forms fail just as the plain ones do.
    const fn or(mut self, alias: &'static str) -> Self {
        self.alias = Some(alias);
        self
    }

    pub(crate) fn check_arity(&self, given: usize) -> Result<()> {
        let Self {
            name,
            min_args,
            max_args,
            ..
        } = *self;
        if (min_args..=max_args).contains(&given) {
            return Ok(());
        }
        let wanted = match max_args {
            MANY => format!("at least {min_args}"),
            _ if min_args == max_args => min_args.to_string(),
            _ => format!("{min_args} to {max_args}"),
        };
        Err(Error::execution(format!(
            "wrong number of arguments for {name}: want {wanted}, got {given}"
        )))
    }

    pub(crate) fn apply(&self, body: Native, call: &mut Call) -> Result<Value> {
        let mut result = body(call).map_err(|error| error.in_function(self.name))?;
        for arg in call.args {
            match (&mut result, arg) {
                (Value::String(result), Value::String(source)) => result.derive_from(source),
                (result, Value::String(source))
                    if source.is_marked() && result.is_number() && self.name != "len" =>
                {
                    call.budget.mark_numbers();
                }
                _ => {}
            }
        }
        call.budget.pay_for(result)
    }
}

/// The names that [`call`] accepts, sorted: every function but `and`, `or`, `include` and `tpl`.
pub fn function_names() -> impl Iterator<Item = &'static str> {
    TABLE
        .iter()
        .filter(|(_, function)| matches!(function.body, Body::Plain(_) | Body::Mutating(_)))
        .map(|(name, _)| *name)
}

/// Calls a function as a template would, with the piped value last. No argument is changed:
/// `set`, `unset` and the `merge` family work on a copy.
pub fn call(name: &str, args: &[Value], host: &dyn Host, budget: &mut Budget) -> Result<Value> {
    let function = find(name)?;
    function.check_arity(args.len())?;
    budget.step(1 + args.len())?;
    let result = match function.body {
        Body::Plain(body) => function.apply(body, &mut Call { args, budget, host }),
        Body::Mutating(body) => {
            let mut copies = Vec::new();
            for arg in args {
                copies.push(match dicts::deep_copy(arg, budget, 0)? {
                    Value::Map(map) if copies.is_empty() => {
                        dicts::writable_copy(&map, budget)?.into()
                    }
                    copy => copy,
                });
            }
            function.apply(
                body,
                &mut Call {
                    args: &copies,
                    budget,
                    host,
                },
            )
        }
        _ => Err(Error::execution(format!(
            "`{name}` works only inside a Go template"
        ))),
    }?;
    if let Value::String(text) = &result {
        format::refuse_missing(text)?;
    }
    Ok(result)
}
