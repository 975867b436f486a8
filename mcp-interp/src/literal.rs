use arrayvec::ArrayString;

/// Fixed text in a template.
///
/// Short text is held in place, and padded. Copying a constant width and cutting the padding off
/// compiles to a few moves, which is several times quicker than a call to `memcpy`.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) enum Literal {
    #[default]
    Empty,
    Narrow(Padded<NARROW>),
    Wide(Padded<WIDE>),
    Long(String),
}

const NARROW: usize = 16;
const WIDE: usize = 48;

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Padded<const WIDTH: usize> {
    text: ArrayString<WIDTH>,
    len: u8,
}

impl Literal {
    pub(crate) fn as_str(&self) -> &str {
        match self {
            Self::Empty => "",
            Self::Narrow(padded) => padded.as_str(),
            Self::Wide(padded) => padded.as_str(),
            Self::Long(text) => text,
        }
    }

    pub(crate) fn push(&mut self, more: &str) {
        if let Self::Long(text) = self {
            return text.push_str(more);
        }
        let parts = [self.as_str(), more];
        *self = match parts[0].len() + more.len() {
            0 => Self::Empty,
            len if len <= NARROW => Self::Narrow(Padded::new(parts)),
            len if len <= WIDE => Self::Wide(Padded::new(parts)),
            _ => Self::Long(parts.concat()),
        };
    }

    #[inline(always)]
    pub(crate) fn append_to(&self, out: &mut String) {
        if let Self::Narrow(padded) = self {
            padded.append_to(out);
        } else if let Self::Wide(padded) = self {
            padded.append_to(out);
        } else if let Self::Long(text) = self {
            out.push_str(text);
        }
    }
}

impl<const WIDTH: usize> Padded<WIDTH> {
    fn new(parts: [&str; 2]) -> Self {
        let mut text = ArrayString::new();
        parts.into_iter().for_each(|part| text.push_str(part));
        let len = text.len() as u8;
        text.push_str(&PADDING[..text.remaining_capacity()]);
        Self { text, len }
    }

    fn as_str(&self) -> &str {
        &self.text[..self.len.into()]
    }

    #[inline(always)]
    fn append_to(&self, out: &mut String) {
        let end = out.len() + usize::from(self.len);
        out.push_str(&self.text[..WIDTH]);
        out.truncate(end);
    }
}

const PADDING: &str = match str::from_utf8(&[b' '; WIDE]) {
    Ok(spaces) => spaces,
    Err(_) => unreachable!(),
};
