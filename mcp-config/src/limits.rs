const MIB: usize = 1 << 20;

/// How much a config may hold. Input past a limit is refused with a message that names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub(crate) config_bytes: usize,
    pub(crate) value_file_bytes: usize,
    pub(crate) servers: usize,
    pub(crate) nesting: usize,
}

impl Limits {
    /// The default limits.
    pub const fn new() -> Self {
        Self { config_bytes: 64 * MIB, value_file_bytes: MIB, servers: 10_000, nesting: 64 }
    }

    /// The size of a config, and of what its YAML aliases expand to: 64 MiB, and at most 1 GiB.
    #[must_use]
    pub fn config_bytes(self, bytes: usize) -> Self {
        // Positions are 32 bits wide, and UTF-16 grows when it is decoded.
        Self { config_bytes: bytes.min(1024 * MIB), ..self }
    }

    /// The size of an env file, or of a file read by `${file:…}`: 1 MiB.
    #[must_use]
    pub fn value_file_bytes(self, bytes: usize) -> Self {
        Self { value_file_bytes: bytes, ..self }
    }

    /// The number of servers in a config: 10,000.
    #[must_use]
    pub fn servers(self, servers: usize) -> Self {
        Self { servers, ..self }
    }

    /// The nesting of a config, and of defaults in a placeholder: 64, and at most 256.
    #[must_use]
    pub fn nesting(self, levels: usize) -> Self {
        // The readers recurse, and must fit in a thread's default stack.
        Self { nesting: levels.min(256), ..self }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self::new()
    }
}

/// A size as people say it.
pub(crate) fn size(bytes: usize) -> String {
    match (bytes / MIB, bytes % MIB) {
        (whole @ 1.., 0) => format!("{whole} MiB"),
        _ => format!("{bytes} bytes"),
    }
}
