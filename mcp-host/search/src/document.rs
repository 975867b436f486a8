use serde_json::Value;

/// The text of one tool, by field.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Document {
    /// Its server's name.
    pub server: String,
    /// The name that its server knows it by.
    pub name: String,
    /// The name that tells it from other servers' tools.
    pub catalogue_name: String,
    /// Its name for people.
    pub title: String,
    /// Its description.
    pub description: String,
    /// The names, descriptions and allowed values of its parameters, at any depth, one a line.
    pub parameters: String,
}

impl Document {
    /// Reads a tool's JSON `definition`. A part that is missing or malformed has no text.
    pub fn new(server: &str, catalogue_name: &str, definition: &str) -> Self {
        let definition: Value = serde_json::from_str(definition).unwrap_or_default();
        let text = |pointer| definition.pointer(pointer)?.as_str().map(str::to_owned);
        let mut parameters = Vec::new();
        collect_text(&definition["inputSchema"], &mut parameters);
        Self {
            server: server.to_owned(),
            name: text("/name").unwrap_or_default(),
            catalogue_name: catalogue_name.to_owned(),
            title: text("/title").or_else(|| text("/annotations/title")).unwrap_or_default(),
            description: text("/description").unwrap_or_default(),
            parameters: parameters.join("\n"),
        }
    }
}

fn collect_text<'a>(schema: &'a Value, lines: &mut Vec<&'a str>) {
    match schema {
        Value::Array(schemas) => schemas.iter().for_each(|it| collect_text(it, lines)),
        Value::Object(keywords) => {
            for (keyword, value) in keywords {
                match (keyword.as_str(), value) {
                    ("description" | "const", Value::String(text)) => lines.push(text),
                    ("enum", Value::Array(values)) => {
                        lines.extend(values.iter().filter_map(Value::as_str));
                    }
                    ("properties", Value::Object(properties)) => {
                        for (name, property) in properties {
                            lines.push(name);
                            collect_text(property, lines);
                        }
                    }
                    _ => collect_text(value, lines),
                }
            }
        }
        _ => {}
    }
}
