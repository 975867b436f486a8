const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// How much a config may hold. Input past a limit is refused with a message that names it.
///
/// ```
/// let mut limits = mcp_config::Limits::default();
/// limits.servers = 20;
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The size of a config, of what its YAML aliases expand to, of what the placeholders of one
    /// entry do, and of what its regular expressions compile to: 64 MiB, and at most 1 GiB.
    pub config_bytes: usize,
    /// The size of an env file, or of a file read by `${file:…}`: 1 MiB.
    pub value_file_bytes: usize,
    /// The size of one value in a config, such as an argument or a URL, as it is written: 1 MiB.
    pub value_bytes: usize,
    /// The text of a config's distinct regular expressions together: 64 KiB.
    pub regex_bytes: usize,
    /// The servers in a config: 10,000.
    pub servers: usize,
    /// The members of all maps and lists in a config, with its placeholders and the words of its
    /// command lines: 1,000,000. JSON that stands in a string counts too.
    pub values: usize,
    /// The nesting of a config, and of defaults in a placeholder: 64, and at most 256.
    pub nesting: usize,
}

impl Limits {
    pub(crate) fn clamped(self) -> Self {
        Self {
            // Positions are 32 bits wide, and UTF-16 grows when it is decoded.
            config_bytes: self.config_bytes.min(1024 * MIB),
            // The readers recurse, and must fit in a thread's default stack.
            nesting: self.nesting.min(256),
            ..self
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            config_bytes: 64 * MIB,
            value_file_bytes: MIB,
            value_bytes: MIB,
            regex_bytes: 64 * KIB,
            servers: 10_000,
            values: 1_000_000,
            nesting: 64,
        }
    }
}

/// A size as people say it.
pub(crate) fn size(bytes: usize) -> String {
    match bytes {
        MIB.. if bytes.is_multiple_of(MIB) => format!("{} MiB", bytes / MIB),
        KIB.. if bytes.is_multiple_of(KIB) => format!("{} KiB", bytes / KIB),
        _ => format!("{bytes} bytes"),
    }
}
