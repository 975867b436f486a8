//! Splits what is read into lines, in place and without I/O.

use mcp_host_core::{MessageMeter, TransportError};

const FIRST_READ: usize = 8 << 10;
/// All that a pipe holds.
const LARGEST_READ: usize = 64 << 10;
/// Room beyond this is given back after the message that needed it.
const KEPT_BYTES: usize = 2 << 20;

pub(crate) struct Lines {
    buffer: Vec<u8>,
    /// How much of the buffer is the start of a line, already searched and metered.
    partial: usize,
    read_size: usize,
    meter: MessageMeter,
}

impl Lines {
    pub(crate) fn new(meter: MessageMeter) -> Self {
        Self { buffer: Vec::new(), partial: 0, read_size: FIRST_READ, meter }
    }

    /// The buffer, with room for the next read to append to.
    pub(crate) fn buffer(&mut self) -> &mut Vec<u8> {
        self.buffer.reserve(self.read_size);
        &mut self.buffer
    }

    /// Hands `each` the lines that the last read completed, without their LF.
    pub(crate) fn split(&mut self, mut each: impl FnMut(&[u8])) -> Result<(), TransportError> {
        if self.buffer.len() - self.partial >= self.read_size {
            self.read_size = LARGEST_READ;
        }
        let (mut start, mut searched) = (0, self.partial);
        while let Some(length) = memchr::memchr(b'\n', &self.buffer[searched..]) {
            self.meter.add(length)?;
            each(&self.buffer[start..searched + length]);
            self.meter.reset();
            searched += length + 1;
            start = searched;
        }
        if searched < self.buffer.len() {
            self.meter.add(self.buffer.len() - searched)?;
        }
        if start > 0 {
            self.buffer.drain(..start);
            self.buffer.shrink_to(KEPT_BYTES);
        }
        self.partial = self.buffer.len();
        Ok(())
    }

    /// What follows the last line end.
    pub(crate) fn rest(&self) -> &[u8] {
        &self.buffer
    }
}

#[cfg(test)]
mod tests {
    use mcp_host_core::ReceiveLimits;

    use super::*;

    fn split(text: &str, read: usize, limit: usize) -> Result<Vec<String>, TransportError> {
        let mut lines = Lines::new(ReceiveLimits::new(limit, limit).meter());
        let mut found = Vec::new();
        for chunk in text.as_bytes().chunks(read) {
            lines.buffer().extend_from_slice(chunk);
            lines.split(|line| found.push(String::from_utf8(line.to_vec()).unwrap()))?;
        }
        found.push(String::from_utf8(lines.rest().to_vec()).unwrap());
        Ok(found)
    }

    #[test]
    fn lines_and_their_limit_do_not_depend_on_how_reads_divide() {
        let text = "one\n\n12345\ntwo\nrest";
        for read in 1..=text.len() {
            assert_eq!(split(text, read, 5).unwrap(), ["one", "", "12345", "two", "rest"]);
            assert!(split(text, read, 4).unwrap_err().to_string().contains("4 bytes"));
        }
    }
}
