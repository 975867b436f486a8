/// Fixed text in a template.
///
/// Short text is padded to one of two widths. Copying a constant width and cutting the padding off
/// compiles to a few moves, which is several times quicker than a call to `memcpy`.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Literal {
    padded: String,
    len: usize,
}

const NARROW: usize = 16;
const WIDE: usize = 48;

impl Literal {
    pub(crate) fn as_str(&self) -> &str {
        &self.padded[..self.len]
    }

    pub(crate) fn push(&mut self, text: &str) {
        self.padded.truncate(self.len);
        self.len += text.len();
        let width =
            [0, NARROW, WIDE].into_iter().find(|&width| self.len <= width).unwrap_or(self.len);
        self.padded.reserve(width - self.padded.len());
        self.padded.push_str(text);
        self.padded.extend(std::iter::repeat_n(' ', width - self.len));
    }

    #[inline(always)]
    pub(crate) fn append_to(&self, out: &mut String) {
        match self.padded.len() {
            0 => {}
            NARROW => self.append_padded::<NARROW>(out),
            WIDE => self.append_padded::<WIDE>(out),
            _ => out.push_str(&self.padded),
        }
    }

    #[inline(always)]
    fn append_padded<const WIDTH: usize>(&self, out: &mut String) {
        let end = out.len() + self.len;
        out.push_str(&self.padded[..WIDTH]);
        out.truncate(end);
    }
}
