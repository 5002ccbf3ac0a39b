//! Go structs, which the caller implements.

use std::any::Any;

use crate::{Text, Value};

/// What `encoding/json` makes of a struct.
pub enum JsonForm {
    /// An object with these members in this order.
    Object(Vec<(&'static str, Value)>),
    /// The result of a `MarshalJSON` method.
    Value(Value),
}

/// A Go struct, or a pointer to one where the type's name starts with `*`.
/// Implementations mark the untrusted text that they return.
pub trait Struct: Any + Send + Sync {
    /// As `%T` prints it: `v1.Namespace`.
    fn type_name(&self) -> &str;

    /// Its own fields in order, an embedded struct under its type's name. `%v` prints these.
    fn field_names(&self) -> &[&'static str] {
        &[]
    }

    /// A field of its own, or one promoted from an embedded struct.
    fn field(&self, _name: &str) -> Option<Value> {
        None
    }

    /// Calls a method; `None` where there is no such method. An error may quote values.
    fn method(&self, _name: &str, _args: &[Value]) -> Option<Result<Value, String>> {
        None
    }

    /// Promoted fields and methods, for "did you mean".
    fn other_names(&self) -> Vec<&'static str> {
        Vec::new()
    }

    /// The result of its `String` method, which `%v` and `%s` prefer to the fields.
    fn string(&self) -> Option<Text> {
        None
    }

    /// For a type that is an integer with a name, such as a month.
    fn int(&self) -> Option<i64> {
        None
    }

    fn json(&self) -> JsonForm;
}
