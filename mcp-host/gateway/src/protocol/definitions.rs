//! Mends the definitions in a list. Strict clients, such as the TypeScript SDK, reject a whole list
//! over one member of the wrong type, so such a member is left out.

use mcp_host::RawObject;
use serde_json::Value;
use serde_json::value::RawValue;

use self::Shape::*;
use super::method::ListKind;
use super::wire::{raw, set};

/// Each level of a schema is parsed anew, so deeper ones are left as they are.
const SCHEMA_DEPTH: usize = 32;

/// What the specification allows a member to be.
enum Shape {
    Text,
    Flag,
    Number,
    Fraction,
    Time,
    OneOf(&'static [&'static str]),
    List(&'static Shape),
    /// An object whose members are the server's own business.
    Opaque,
    /// An object with these optional members.
    Object(Members),
    /// The same, with one that is required.
    Keyed(&'static str, Members),
}

type Members = &'static [(&'static str, Shape)];

const ICON: Shape = Keyed(
    "src",
    &[
        ("src", Text),
        ("mimeType", Text),
        ("sizes", List(&Text)),
        ("theme", OneOf(&["light", "dark"])),
    ],
);
const COMMON: Members = &[
    ("name", Text),
    ("title", Text),
    ("description", Text),
    ("icons", List(&ICON)),
    ("_meta", Opaque),
];
const HINTS: Members = &[
    ("title", Text),
    ("readOnlyHint", Flag),
    ("destructiveHint", Flag),
    ("idempotentHint", Flag),
    ("openWorldHint", Flag),
];
const TOOL: Members = &[
    ("annotations", Object(HINTS)),
    ("execution", Object(&[("taskSupport", OneOf(&["required", "optional", "forbidden"]))])),
];
const ARGUMENT: Members =
    &[("name", Text), ("title", Text), ("description", Text), ("required", Flag)];
const PROMPT: Members = &[("arguments", List(&Keyed("name", ARGUMENT)))];
const ANNOTATIONS: Members = &[
    ("audience", List(&OneOf(&["user", "assistant"]))),
    ("priority", Fraction),
    ("lastModified", Time),
];
const RESOURCE: Members =
    &[("mimeType", Text), ("size", Number), ("annotations", Object(ANNOTATIONS))];

/// `name` stands in for a name that the definition lacks.
pub(crate) fn mend(kind: ListKind, definition: &mut RawObject, name: &str, is_modern: bool) {
    let own = match kind {
        ListKind::Tools => TOOL,
        ListKind::Prompts => PROMPT,
        ListKind::Resources | ListKind::Templates => RESOURCE,
    };
    mend_members(definition, COMMON);
    mend_members(definition, own);
    if definition.get("name").is_none() {
        set(definition, "name", name);
    }
    if kind == ListKind::Tools {
        replace(definition, "inputSchema", |it| mend_schema(it, is_modern, 0));
        replace(definition, "execution", allow_plain_call);
        replace(definition, "outputSchema", |it| mend_output(it, is_modern));
    }
}

/// The gateway waits for a task on behalf of a client that has none.
fn allow_plain_call(execution: &RawValue) -> Option<Box<RawValue>> {
    let mut execution = RawObject::parse(execution)?;
    if execution.get_as("taskSupport") == Some("required") {
        set(&mut execution, "taskSupport", "optional");
    }
    Some(execution.to_raw())
}

/// Replaces a member by what `mend` makes of it, or removes it.
fn replace(
    object: &mut RawObject,
    key: &str,
    mend: impl FnOnce(&RawValue) -> Option<Box<RawValue>>,
) {
    match object.get(key).map(mend) {
        Some(Some(mended)) => set(object, key, &mended),
        Some(None) => object.remove(key),
        None => {}
    }
}

fn mend_members(object: &mut RawObject, members: Members) {
    object.retain(|_, value| value.get() != "null");
    for (key, shape) in members {
        replace(object, key, |value| mend_value(value, shape));
    }
}

fn mend_value(value: &RawValue, shape: &Shape) -> Option<Box<RawValue>> {
    let text = || serde_json::from_str::<String>(value.get()).ok();
    let number = || serde_json::from_str::<f64>(value.get()).ok();
    let fits = match shape {
        Text => text().is_some(),
        Flag => matches!(value.get(), "true" | "false"),
        Number => number().is_some(),
        Fraction => (0.0..=1.0).contains(&number()?),
        Time => is_time(&text()?),
        OneOf(words) => words.contains(&text()?.as_str()),
        Opaque => RawObject::parse(value).is_some(),
        List(shape) => {
            let items: Vec<&RawValue> = serde_json::from_str(value.get()).ok()?;
            return Some(raw(&Vec::from_iter(items.iter().filter_map(|it| mend_value(it, shape)))));
        }
        Object(members) | Keyed(_, members) => {
            let mut object = RawObject::parse(value)?;
            mend_members(&mut object, members);
            if let Keyed(key, _) = shape {
                object.get(key)?;
            }
            return Some(object.to_raw());
        }
    };
    fits.then(|| value.to_owned())
}

/// RFC 3339. Python's `isoformat()` often leaves the offset out.
fn is_time(text: &str) -> bool {
    let is_utc = |text: String| humantime::parse_rfc3339(&text).is_ok();
    match text.rsplit_once(['+', '-']) {
        _ if text.ends_with('Z') => is_utc(text.to_owned()),
        Some((local, offset)) => {
            is_utc(format!("{local}Z")) && is_utc(format!("2000-01-01T{offset}:00Z"))
        }
        None => false,
    }
}

/// Clients compile an output schema as they list, and the legacy revisions allow only objects.
fn mend_output(schema: &RawValue, is_modern: bool) -> Option<Box<RawValue>> {
    let schema = mend_schema(schema, is_modern, 0)?;
    let tree: Value = serde_json::from_str(schema.get()).ok()?;
    let is_allowed = is_modern || tree["type"] == "object";
    (is_allowed && pointers_resolve(&tree, &tree)).then_some(schema)
}

fn pointers_resolve(node: &Value, root: &Value) -> bool {
    let resolves = |reference: &str| match reference.strip_prefix("#/") {
        Some(path) => {
            let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
            root.pointer(&format!("/{path}")).is_some()
        }
        None => true,
    };
    match node {
        Value::Array(items) => items.iter().all(|item| pointers_resolve(item, root)),
        Value::Object(members) => {
            node["$ref"].as_str().is_none_or(resolves)
                && members.values().all(|it| pointers_resolve(it, root))
        }
        _ => true,
    }
}

fn mend_schema(schema: &RawValue, is_modern: bool, depth: usize) -> Option<Box<RawValue>> {
    let mut schema = RawObject::parse(schema)?;
    if depth == SCHEMA_DEPTH {
        return Some(schema.to_raw());
    }
    schema.retain(|key, value| value.get() != "null" || matches!(key, "default" | "const"));
    replace(&mut schema, "$schema", |it| mend_value(it, &Text));
    replace(&mut schema, "required", |it| mend_value(it, &List(&Text)));
    let inner = |it: &RawValue| mend_schema(it, is_modern, depth + 1);
    // The legacy revisions want an object for each property. These two mean the same as booleans.
    let property = |it: &RawValue| match it.get() {
        "true" | "false" if is_modern => it.to_owned(),
        "false" => raw(&serde_json::json!({"not": {}})),
        _ => inner(it).unwrap_or_else(|| RawObject::default().to_raw()),
    };
    for key in ["properties", "patternProperties", "$defs", "definitions"] {
        replace(&mut schema, key, |named| {
            let named = RawObject::parse(named)?;
            let mended = named.iter().map(|(name, it)| (name, property(it)));
            Some(raw(&Entries(mended.collect())))
        });
    }
    for key in ["items", "prefixItems", "additionalProperties", "not", "anyOf", "oneOf", "allOf"] {
        replace(&mut schema, key, |value| {
            let one = |it: &RawValue| inner(it).unwrap_or_else(|| it.to_owned());
            Some(match serde_json::from_str::<Vec<&RawValue>>(value.get()) {
                Ok(several) => raw(&Vec::from_iter(several.into_iter().map(one))),
                Err(_) => one(value),
            })
        });
    }
    Some(schema.to_raw())
}

/// An object's members, in order.
struct Entries<'a>(Vec<(&'a str, Box<RawValue>)>);

impl serde::Serialize for Entries<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}
