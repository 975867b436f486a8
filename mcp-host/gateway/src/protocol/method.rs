use mcp_host::Change;

macro_rules! methods {
    ($($variant:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub(crate) enum Method { $($variant,)* }

        impl Method {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant,)*];

            pub(crate) fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub(crate) fn named(name: &str) -> Self {
                match name { $($name => Self::$variant,)* _ => Self::Other }
            }
        }
    };
}

methods! {
    CallTool = "tools/call",
    GetPrompt = "prompts/get",
    ReadResource = "resources/read",
    ListTools = "tools/list",
    ListPrompts = "prompts/list",
    ListResources = "resources/list",
    ListTemplates = "resources/templates/list",
    Complete = "completion/complete",
    Discover = "server/discover",
    Listen = "subscriptions/listen",
    Initialize = "initialize",
    Ping = "ping",
    SetLevel = "logging/setLevel",
    Subscribe = "resources/subscribe",
    Unsubscribe = "resources/unsubscribe",
    GetTask = "tasks/get",
    UpdateTask = "tasks/update",
    CancelTask = "tasks/cancel",
    TaskResult = "tasks/result",
    Other = "other",
}

impl Method {
    pub(crate) fn is_about_task(self) -> bool {
        matches!(self, Self::GetTask | Self::UpdateTask | Self::CancelTask | Self::TaskResult)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum ListKind {
    Tools,
    Prompts,
    Resources,
    Templates,
}

impl ListKind {
    pub(crate) fn of(method: Method) -> Option<Self> {
        match method {
            Method::ListTools => Some(Self::Tools),
            Method::ListPrompts => Some(Self::Prompts),
            Method::ListResources => Some(Self::Resources),
            Method::ListTemplates => Some(Self::Templates),
            _ => None,
        }
    }

    /// The member of the result that holds the items.
    pub(crate) fn member(self) -> &'static str {
        match self {
            Self::Templates => "resourceTemplates",
            _ => self.change().capability(),
        }
    }

    pub(crate) fn change(self) -> Change {
        match self {
            Self::Tools => Change::Tools,
            Self::Prompts => Change::Prompts,
            Self::Resources | Self::Templates => Change::Resources,
        }
    }
}
