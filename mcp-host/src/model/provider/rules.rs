//! What each API takes. The sources are the providers' own SDKs, and the errors that their APIs
//! are reported to give. Catalogue names have only characters and lengths that all of them allow.

pub(super) struct Rules {
    pub(super) api: &'static str,
    /// The member of a definition that holds the schema.
    pub(super) schema_member: &'static str,
    pub(super) name_starts_with_letter: bool,
    /// Whether a parameter at the top may have this name.
    pub(super) allows_parameter: fn(&str) -> bool,
    /// Whether an optional parameter with another name is given up to keep the tool.
    pub(super) drops_parameters: bool,
    /// A subset of OpenAPI 3.0 in place of JSON Schema: one `type`, `nullable`, only strings in
    /// `enum`, `anyOf` as the only union, no references, and only [`OPENAPI_KEYWORDS`].
    pub(super) is_openapi: bool,
    /// Whether an array must have `items`.
    pub(super) needs_items: bool,
    /// The media that a result can hold.
    pub(super) media_types: &'static [&'static str],
}

pub(super) const OPENAI: Rules = Rules {
    api: "OpenAI",
    schema_member: "parameters",
    name_starts_with_letter: false,
    allows_parameter: |_| true,
    drops_parameters: false,
    is_openapi: false,
    needs_items: true,
    media_types: &[],
};

pub(super) const ANTHROPIC: Rules = Rules {
    api: "Anthropic",
    schema_member: "input_schema",
    name_starts_with_letter: false,
    allows_parameter: |name| is_word(name, "_.-"),
    drops_parameters: true,
    is_openapi: false,
    needs_items: false,
    media_types: &["image/png", "image/jpeg", "image/webp", "image/gif", "application/pdf"],
};

pub(super) const GEMINI: Rules = Rules {
    api: "Gemini",
    schema_member: "parameters",
    name_starts_with_letter: true,
    allows_parameter: |name| is_word(name, "_") && name.starts_with(is_letter),
    drops_parameters: false,
    is_openapi: true,
    needs_items: true,
    media_types: &["image/png", "image/jpeg", "image/webp", "application/pdf"],
};

/// For a tool that [`GEMINI`] can't express.
pub(super) const GEMINI_JSON_SCHEMA: Rules = Rules {
    schema_member: "parametersJsonSchema",
    allows_parameter: |_| true,
    is_openapi: false,
    ..GEMINI
};

/// The top of a schema is an object, and has none of these for any of the APIs.
pub(super) const NOT_AT_THE_TOP: [&str; 6] = ["allOf", "anyOf", "oneOf", "enum", "const", "not"];

pub(super) const OPENAPI_KEYWORDS: &str = "type nullable title description default enum format \
    anyOf items minItems maxItems properties required minProperties maxProperties \
    minLength maxLength pattern minimum maximum";

pub(super) const OPENAPI_FORMATS: [&str; 5] = ["date-time", "int32", "int64", "float", "double"];

pub(super) fn is_letter(c: char) -> bool {
    c.is_ascii_alphabetic() || c == '_'
}

fn is_word(name: &str, punctuation: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}
