use http::{HeaderName, HeaderValue};
use mcp_host_core::headers::sensitive_value;
use mcp_interp::Template;
use std::sync::Arc;

/// Which of a caller's headers are added to a server's requests.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Passthrough {
    /// The entry does not say.
    #[default]
    Unset,
    /// `true`: the six standard headers.
    Standard,
    /// A list: these alone.
    Names(Vec<HeaderName>),
    /// `false`: none.
    Off,
}

impl Passthrough {
    pub(crate) fn listed(&self) -> &[HeaderName] {
        if let Self::Names(names) = self { names } else { &[] }
    }
}

/// A header of a resolved server. All that may be left to fill in is a caller's values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfiguredHeader {
    name: HeaderName,
    value: Value,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Value {
    Fixed(HeaderValue),
    PerCaller(Arc<PerCaller>),
}

#[derive(Debug, PartialEq, Eq)]
struct PerCaller {
    template: Template,
    /// The caller's header for each slot. A slot without one is an unset variable in a default.
    slots: Vec<Option<HeaderName>>,
}

/// A configured header, for one caller.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rendered {
    /// The value to send, marked sensitive.
    Value(HeaderValue),
    /// A placeholder has no value, so the whole header is left out.
    Dropped,
    /// A placeholder with `:?` has no value, so the request must not be sent.
    #[non_exhaustive]
    Refused {
        /// The caller's header that is required.
        name: HeaderName,
        /// Why, with the text behind the `:?`.
        message: String,
    },
}

impl ConfiguredHeader {
    /// `None` if the value holds a control character, whatever the caller brings.
    pub(crate) fn new(
        name: HeaderName,
        template: Template,
        slots: Vec<Option<HeaderName>>,
    ) -> Option<Self> {
        let filled = sensitive_value(&template.render(|_| Some("x")).ok()?)?;
        let value = if slots.is_empty() {
            Value::Fixed(filled)
        } else {
            Value::PerCaller(Arc::new(PerCaller { template, slots }))
        };
        Some(Self { name, value })
    }

    /// The header's name.
    pub fn name(&self) -> &HeaderName {
        &self.name
    }

    /// The caller's headers that the value reads.
    pub fn caller_header_names(&self) -> impl Iterator<Item = &HeaderName> {
        let slots = if let Value::PerCaller(value) = &self.value { &value.slots[..] } else { &[] };
        slots.iter().flatten()
    }

    /// The value for the caller whose headers `caller` gives. Those are never scanned for placeholders.
    pub fn render<'v>(
        &self,
        mut caller: impl FnMut(&HeaderName) -> Option<&'v HeaderValue>,
    ) -> Rendered {
        let PerCaller { template, slots } = match &self.value {
            Value::Fixed(value) => return Rendered::Value(value.clone()),
            Value::PerCaller(value) => &**value,
        };
        let values: Vec<_> = slots
            .iter()
            .map(|name| str::from_utf8(caller(name.as_ref()?)?.as_bytes()).ok())
            .collect();
        let error = match template.render_slots(&values, &mut String::new()) {
            Ok(text) => return sensitive_value(text).map_or(Rendered::Dropped, Rendered::Value),
            Err(error) => error,
        };
        let refusal = error.missing().iter().find_map(|missing| {
            let why = missing.message()?;
            let name = slots[template.keys().position(|key| key == missing.key())?].clone()?;
            let colon = if why.is_empty() { "" } else { ": " };
            let message = format!(
                "the header `{}` needs the caller's `{name}` header{colon}{why}",
                self.name
            );
            Some(Rendered::Refused { name, message: crate::diagnostic::printable(message) })
        });
        refusal.unwrap_or(Rendered::Dropped)
    }
}
