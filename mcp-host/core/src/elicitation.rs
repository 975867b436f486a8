use crate::RawObject;

/// The modes of elicitation that a client declares.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ElicitationModes {
    /// It shows forms.
    pub form: bool,
    /// It sends its user to a page.
    pub url: bool,
}

impl ElicitationModes {
    /// Reads them from a client's capabilities.
    pub fn of(capabilities: &RawObject<'_>) -> Self {
        capabilities.get_as::<RawObject>("elicitation").map_or_else(Self::default, |modes| {
            let url = modes.get("url").is_some();
            // Forms came first, so declaring no mode means them.
            Self { form: modes.get("form").is_some() || !url, url }
        })
    }
}
