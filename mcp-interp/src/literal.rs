use arrayvec::ArrayString;

const NARROW: usize = 16;
pub(crate) const WIDE: usize = 48;
const PADDING: &str = "                                                ";

/// Fixed text in a template.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Literal {
    /// Held in place, and padded. Copying a constant width and cutting the padding off compiles to a
    /// few moves, which is several times quicker than a call to `memcpy`.
    Short {
        padded: ArrayString<WIDE>,
        len: u8,
    },
    Long(String),
}

impl Default for Literal {
    fn default() -> Self {
        Self::Short { padded: ArrayString::new(), len: 0 }
    }
}

impl Literal {
    #[inline]
    pub(crate) fn as_str(&self) -> &str {
        match self {
            Self::Short { padded, len } => &padded[..usize::from(*len)],
            Self::Long(text) => text,
        }
    }

    pub(crate) fn push(&mut self, more: &str) {
        match self {
            Self::Short { padded, len } if usize::from(*len) + more.len() <= WIDE => {
                padded.truncate(usize::from(*len));
                padded.push_str(more);
                *len = padded.len() as u8;
                padded.push_str(&PADDING[..padded.remaining_capacity()]);
            }
            Self::Short { .. } => *self = Self::Long([self.as_str(), more].concat()),
            Self::Long(text) => text.push_str(more),
        }
    }

    #[inline(always)]
    pub(crate) fn append_to(&self, out: &mut String) {
        match self {
            Self::Short { len: 0, .. } => {}
            Self::Short { padded, len } => {
                let end = out.len() + usize::from(*len);
                if usize::from(*len) <= NARROW {
                    out.push_str(&padded[..NARROW]);
                } else {
                    out.push_str(&padded[..WIDE]);
                }
                out.truncate(end);
            }
            Self::Long(text) => out.push_str(text),
        }
    }
}
