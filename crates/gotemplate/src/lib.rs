//! Go's `text/template` with Sprig's repeatable functions and Helm's additions.
//!
//! Unlike Go's engine, it runs under a [`Budget`] and reports which bytes of the output came
//! from untrusted, *marked* [`Text`].
//!
//! ```
//! use nsconfig_gotemplate::{Budget, Limits, NoHost, Template, Value};
//!
//! let limits = Limits::default();
//! let template = Template::compile(r#"name: {{ printf "%s-argo" .name }}"#, &limits)?;
//! let data = Value::from_json(&serde_json::json!({"name": "shop"}), true);
//! let output = template.execute(&data, &NoHost, &mut Budget::new(limits))?;
//! assert_eq!(output.text, "name: shop-argo");
//! assert_eq!(&output.text[output.marks[0].clone()], "shop");
//! # Ok::<(), nsconfig_gotemplate::Error>(())
//! ```

mod budget;
mod encode;
mod error;
mod exec;
mod format;
mod functions;
mod host;
mod pattern;
pub mod syntax;
mod template;
mod text;
mod time;
mod unicode;
mod value;

pub use budget::{Budget, Limits};
pub use error::{Error, ErrorKind};
pub use functions::{Function, call, function_names};
pub use host::{Found, Host, HostError, NoHost, YamlError};
pub use template::{Output, Template};
pub use text::{Text, TextBuf};
pub use time::Time;
pub use value::{JsonForm, KeyWatch, List, Map, Struct, Value};

type Result<T> = std::result::Result<T, Error>;
