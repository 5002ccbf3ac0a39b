//! Which arguments of a lookup are computed. No string tells that at run time, so the calls in the text must.

use nsconfig_gotemplate::{Found, Host, HostError, Text, YamlError};
use serde_json::Value;

use crate::lookup::Lookups;

#[derive(Clone, PartialEq)]
pub(super) enum LookupArgument {
    Spelled(String),
    /// From `values` or the like.
    Trusted,
    Computed,
}

/// One call of `lookup` in a template's text.
pub(super) type LookupCall = [LookupArgument; 4];

/// Stands for a use of `lookup` that cannot be followed.
pub(super) const ANY_CALL: LookupCall = [const { LookupArgument::Computed }; 4];

pub(super) struct TracedLookups<'a> {
    pub lookups: &'a Lookups<'a>,
    pub calls: &'a [LookupCall],
}

impl Host for TracedLookups<'_> {
    fn lookup(&self, arguments: [&Text; 4]) -> Result<Option<Found>, HostError> {
        let given = arguments.map(Text::to_string);
        let may_have_asked = |call: &&LookupCall| {
            let mut arguments = call.iter().zip(&given);
            arguments.all(|(argument, given)| !matches!(argument, LookupArgument::Spelled(text) if text != given))
        };
        let mut calls = Vec::from_iter(self.calls.iter().filter(may_have_asked));
        let unseen = ANY_CALL;
        calls.extend(calls.is_empty().then_some(&unseen));
        let is_spelled_out = calls.iter().any(|call| {
            call.iter()
                .all(|it| matches!(it, LookupArgument::Spelled(_)))
        });
        let is_computed = |index: usize| {
            !is_spelled_out
                && calls
                    .iter()
                    .any(|call| call[index] == LookupArgument::Computed)
        };
        self.lookups
            .for_template(arguments, std::array::from_fn(is_computed))
    }

    fn parse_yaml(&self, text: &str) -> Result<Value, YamlError> {
        self.lookups.parse_yaml(text)
    }
}
