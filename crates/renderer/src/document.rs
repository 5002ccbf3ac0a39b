//! The answer to a lookup, held as JSON text.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use nsconfig_gotemplate::Value as GoValue;
use serde_json::Value;
use serde_json::value::RawValue;

/// A document keeps what templates parse of it once it has been read this often. One that a
/// single subject reads stays text.
const KEPT_FROM_READINGS: usize = 8;
/// Smaller ones are quicker to parse than to keep.
const KEPT_FROM_BYTES: usize = 1024;
const MAX_KEPT: usize = 32;

/// The documents that keep parsed values, oldest first.
static KEPT: Mutex<VecDeque<Weak<Shared>>> = Mutex::new(VecDeque::new());

/// An object, or a list with `items`. Cheap to clone.
#[derive(Clone)]
pub struct Document {
    shared: Arc<Shared>,
    is_secret: bool,
    marks: Option<Arc<[(String, String)]>>,
}

struct Shared {
    json: Arc<str>,
    parsed: Mutex<Parsed>,
    /// Of a list: where each item is in `json`, by namespace and name.
    index: OnceLock<HashMap<(String, String), Range<usize>>>,
    disguised: OnceLock<Document>,
}

#[derive(Default)]
struct Parsed {
    readings: usize,
    marked: Option<GoValue>,
    unmarked: Option<GoValue>,
}

impl Document {
    pub fn new(object: &Value) -> Self {
        Self::from_json(object.to_string())
    }

    pub fn from_json(json: impl Into<Arc<str>>) -> Self {
        let shared = Arc::new(Shared {
            json: json.into(),
            parsed: Mutex::default(),
            index: OnceLock::new(),
            disguised: OnceLock::new(),
        });
        Self {
            shared,
            is_secret: false,
            marks: None,
        }
    }

    /// `kind` is that of the items, each of which is JSON text.
    pub fn list<'a>(
        api_version: &str,
        kind: &str,
        items: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let (api_version, kind) = (Value::from(api_version), Value::from(format!("{kind}List")));
        let items = Vec::from_iter(items).join(",");
        Self::from_json(format!(
            r#"{{"apiVersion":{api_version},"items":[{items}],"kind":{kind},"metadata":{{}}}}"#
        ))
    }

    /// For one that holds a value from a Secret. Whatever reads it is then as secret as that.
    pub fn secret_if(self, is_secret: bool) -> Self {
        Self { is_secret, ..self }
    }

    /// With annotations that were taken out of the object, so that templates do not see them.
    pub fn with_marks(self, marks: Vec<(String, String)>) -> Self {
        let marks = (!marks.is_empty()).then(|| marks.into());
        Self { marks, ..self }
    }

    pub fn marks(&self) -> &[(String, String)] {
        self.marks.as_deref().unwrap_or_default()
    }

    pub fn is_secret(&self) -> bool {
        self.is_secret
    }

    pub fn json(&self) -> &str {
        &self.shared.json
    }

    /// In bytes of JSON.
    #[expect(clippy::len_without_is_empty, reason = "JSON is never empty")]
    pub fn len(&self) -> usize {
        self.shared.json.len()
    }

    pub fn to_value(&self) -> Value {
        serde_json::from_str(self.json()).unwrap_or_default()
    }

    /// The JSON text of each item of a list.
    pub fn items(&self) -> Vec<&str> {
        let fields: std::collections::BTreeMap<String, &RawValue> =
            serde_json::from_str(self.json()).unwrap_or_default();
        let items = fields
            .get("items")
            .and_then(|items| serde_json::from_str::<Vec<&RawValue>>(items.get()).ok());
        items.into_iter().flatten().map(RawValue::get).collect()
    }

    /// One item of a list. A cluster-scoped one has an empty namespace.
    pub fn item(&self, namespace: &str, name: &str) -> Option<Value> {
        let locate = |item: &str| {
            let fields: HashMap<&str, &RawValue> = serde_json::from_str(item).ok()?;
            let metadata: Value = serde_json::from_str(fields.get("metadata")?.get()).ok()?;
            let text = |field: &str| metadata[field].as_str().unwrap_or_default().to_owned();
            let start = item.as_ptr().addr() - self.json().as_ptr().addr();
            Some(((text("namespace"), text("name")), start..start + item.len()))
        };
        let index = self
            .shared
            .index
            .get_or_init(|| self.items().into_iter().filter_map(locate).collect());
        let range = index.get(&(namespace.to_owned(), name.to_owned()))?;
        serde_json::from_str(&self.json()[range.clone()]).ok()
    }

    /// The same with other secret values. It is made once, however many subjects ask.
    pub(crate) fn disguised(&self, disguise: fn(Value) -> Value) -> Self {
        let make = || Self::new(&disguise(self.to_value()));
        self.shared.disguised.get_or_init(make).clone()
    }

    /// As templates read it.
    pub(crate) fn template_value(&self, marked: bool) -> GoValue {
        let parse = || GoValue::from_json_text(&self.shared.json, marked);
        if self.len() < KEPT_FROM_BYTES {
            return parse();
        }
        let mut parsed = lock(&self.shared.parsed);
        parsed.readings += 1;
        let readings = parsed.readings;
        if readings < KEPT_FROM_READINGS {
            return parse();
        }
        let slot = if marked {
            &mut parsed.marked
        } else {
            &mut parsed.unmarked
        };
        let value = slot.get_or_insert_with(parse).clone();
        drop(parsed);
        if readings == KEPT_FROM_READINGS {
            self.join_the_kept();
        }
        value
    }

    fn join_the_kept(&self) {
        let mut kept = lock(&KEPT);
        kept.retain(|other| other.strong_count() > 0);
        kept.push_back(Arc::downgrade(&self.shared));
        if kept.len() > MAX_KEPT
            && let Some(oldest) = kept.pop_front().and_then(|oldest| oldest.upgrade())
        {
            *lock(&oldest.parsed) = Parsed::default();
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl PartialEq for Document {
    fn eq(&self, other: &Self) -> bool {
        self.is_secret == other.is_secret
            && (Arc::ptr_eq(&self.shared, &other.shared) || self.json() == other.json())
    }
}

impl Eq for Document {}

/// Shows no content, which may be a Secret's.
impl fmt::Debug for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Document({} bytes)", self.len())
    }
}
