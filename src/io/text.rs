//! Decoded text, handed out in blocks of whole records so that threads can parse them at once.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::records::Separator;
use super::records::end_of_records;
use crate::base::error::{Error, Result, fail};
use crate::base::limits::MAX_LINE_BYTES;
use crate::base::setting::message;

const BLOCK_BYTES: usize = 1 << 20;

pub type Reader = Box<dyn Read + Send>;

pub struct Text {
    pub name: PathBuf,
    reader: Reader,
    /// Read but not yet handed out.
    pending: Vec<u8>,
    /// The line on which `pending` starts.
    line: usize,
    /// What ends a line, for counting them.
    newline: u8,
    ended: bool,
}

pub struct Block {
    bytes: Vec<u8>,
    line: usize,
    newline: u8,
}

impl Block {
    /// The line that holds the byte at `offset`.
    pub fn line_at(&self, offset: usize) -> usize {
        self.line + memchr::memchr_iter(self.newline, &self.bytes[..offset]).count()
    }

    /// Between cells that are separated by spaces, a no-break space is one too.
    pub fn with_plain_spaces(mut self) -> Self {
        let found: Vec<usize> = memchr::memmem::find_iter(&self.bytes, "\u{A0}").collect();
        found.into_iter().for_each(|at| self.bytes[at..at + 2].fill(b' '));
        self
    }

    pub fn text(&self, name: &Path) -> Result<&str> {
        std::str::from_utf8(&self.bytes).map_err(|error| not_utf8(name, self.line_at(error.valid_up_to())))
    }
}

fn not_utf8(name: &Path, line: usize) -> Error {
    Error::Data(
        message!("{}, line {line}: the text is not UTF-8; name its encoding, as in {Encoding} latin1", name.display())
            .into(),
    )
}

impl Text {
    pub fn new(name: PathBuf, reader: Reader) -> Result<Self> {
        let mut text = Self { name, reader, pending: Vec::new(), line: 1, newline: b'\n', ended: false };
        text.fill()?;
        while !text.ended
            && memchr::memchr2_iter(b'\n', b'\r', &text.pending).nth(8).is_none()
            && text.pending.len() <= MAX_LINE_BYTES
        {
            text.fill()?;
        }
        if !text.pending.contains(&b'\n') {
            text.newline = b'\r';
        }
        if text.pending.iter().take(8).filter(|&&byte| byte == 0).count() > 1 {
            fail!(
                Data,
                "{} is binary, or UTF-16 with no byte-order mark; for that, add {Encoding} utf-16le",
                text.name.display()
            );
        }

        // A bad byte among the first lines would leave too little to tell the layout from.
        match std::str::from_utf8(&text.pending) {
            Err(error) if error.error_len().is_some() || text.ended => {
                let lines = memchr::memchr_iter(text.newline, &text.pending[..error.valid_up_to()]).count();
                Err(not_utf8(&text.name, 1 + lines))
            }
            _ => Ok(text),
        }
    }

    fn fill(&mut self) -> Result<()> {
        self.pending.reserve(BLOCK_BYTES);
        let read = self
            .reader
            .by_ref()
            .take(BLOCK_BYTES as u64)
            .read_to_end(&mut self.pending)
            .map_err(Error::io(&self.name))?;
        self.ended = read < BLOCK_BYTES;
        Ok(())
    }

    pub fn is_blank(&self) -> bool {
        self.ended && self.pending.trim_ascii().is_empty()
    }

    /// The first whole lines.
    pub fn head(&self) -> &str {
        let whole = if self.ended { None } else { memchr::memrchr2(b'\n', b'\r', &self.pending) };
        self.pending[..whole.unwrap_or(self.pending.len())].utf8_chunks().next().map_or("", |chunk| chunk.valid())
    }

    /// Takes this many bytes off the front.
    pub fn take(&mut self, bytes: usize) -> Block {
        let rest = self.pending.split_off(bytes);
        let block = Block { bytes: std::mem::replace(&mut self.pending, rest), line: self.line, newline: self.newline };
        self.line = block.line_at(bytes);
        block
    }

    /// Without a separator, a record is a line whatever quotes it has.
    pub fn next_block(&mut self, separator: Option<Separator>) -> Result<Option<Block>> {
        loop {
            if !self.ended {
                self.fill()?;
            }
            let end = match separator {
                _ if self.ended => self.pending.len(),
                Some(separator) => end_of_records(&self.pending, separator),
                None => memchr::memrchr(b'\n', &self.pending).map_or(0, |at| at + 1),
            };
            if end > 0 || self.ended {
                return Ok((end > 0).then(|| self.take(end)));
            }
            if self.pending.len() > MAX_LINE_BYTES {
                let limit = MAX_LINE_BYTES >> 20;
                fail!(
                    TooLarge,
                    "{}, line {}: longer than the limit of {limit} MiB; is a quote left open?",
                    self.name.display(),
                    self.line
                );
            }
        }
    }
}
