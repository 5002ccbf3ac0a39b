//! One run of a template: its variables, its budget, and its way to lookups.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use minijinja::value::Object;
use minijinja::{Error, ErrorKind, State, Value};
use nsconfig_gotemplate::{self as gotemplate, Budget, Found, Host, HostError, Text, YamlError};
use scoped_tls_hkt::scoped_thread_local;
use serde_json::Value as Json;

use super::values::Misses;
use crate::context::Role;
use crate::lookup::parse_yaml;
use crate::output::Origin;

/// No template can spell this variable.
const RUN: &str = " run";

// minijinja's functions cannot borrow, so they find the render's lookups here.
scoped_thread_local!(static LOOKUPS: for<'a> &'a (dyn Host + 'a));

/// Only a template that runs in `render` can look anything up.
pub(super) fn with_lookups<T>(lookups: &dyn Host, render: impl FnOnce() -> T) -> T {
    LOOKUPS.set(lookups, render)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mode {
    Plain,
    Shifted,
}

#[derive(Debug)]
pub(super) struct Run {
    pub mode: Mode,
    variables: Value,
    values: Value,
    pub misses: Misses,
    /// That of the expression which is about to be printed.
    origin: Mutex<Origin>,
    compared_undefined: AtomicBool,
    budget: Mutex<Budget>,
    printed_a_mix: AtomicBool,
}

impl Run {
    /// Also gives the context to render with.
    pub(super) fn start(
        mode: Mode,
        role: Role,
        variables: &Value,
        values: &Value,
    ) -> (Arc<Self>, Value) {
        let misses = Misses::default();
        let run = Arc::new(Self {
            mode,
            variables: variables.clone(),
            values: misses.watch(values.clone()),
            misses,
            origin: Mutex::new(Origin::Subject),
            compared_undefined: AtomicBool::new(false),
            budget: Mutex::new(Budget::new(role.limits()).sharing_lookups()),
            printed_a_mix: AtomicBool::new(false),
        });
        (Arc::clone(&run), Value::from_dyn_object(run))
    }

    pub(super) fn of(state: &State) -> Result<Arc<Self>, Error> {
        let run = state.lookup(RUN).and_then(|run| run.downcast_object());
        run.ok_or_else(|| Error::new(ErrorKind::InvalidOperation, "the template has no subject"))
    }

    pub(super) fn announce(&self, origin: Origin) {
        *lock(&self.origin) = origin;
        self.note_mix();
    }

    pub(super) fn take_origin(&self) -> Origin {
        std::mem::replace(&mut lock(&self.origin), Origin::Subject)
    }

    pub(super) fn note_undefined_operand(&self) {
        self.compared_undefined.store(true, Ordering::Relaxed);
    }

    pub(super) fn compared_undefined(&self) -> bool {
        self.compared_undefined.load(Ordering::Relaxed)
    }

    pub(super) fn note_mix(&self) {
        self.printed_a_mix.store(true, Ordering::Relaxed);
    }

    pub(super) fn printed_a_mix(&self) -> bool {
        self.printed_a_mix.load(Ordering::Relaxed)
    }

    pub(super) fn call(
        &self,
        name: &str,
        args: &[gotemplate::Value],
    ) -> Result<gotemplate::Value, gotemplate::Error> {
        gotemplate::call(name, args, self, &mut lock(&self.budget))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Object for Run {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        match key {
            RUN => Some(Value::from_dyn_object(Arc::clone(self))),
            "values" => Some(self.values.clone()),
            _ => self.variables.as_object()?.get_value_by_str(key),
        }
    }
}

impl Host for Run {
    fn lookup(&self, arguments: [&Text; 4]) -> Result<Option<Found>, HostError> {
        if !LOOKUPS.is_set() {
            return Err("lookup must be called by its name".into());
        }
        LOOKUPS.with(|lookups| lookups.lookup(arguments))
    }

    fn parse_yaml(&self, text: &str) -> Result<Json, YamlError> {
        parse_yaml(text)
    }
}
