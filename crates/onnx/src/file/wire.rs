//! Reads a file but for the raw data of its initialisers, which can then go from the file straight to their tensors.

use std::io::{self, BufRead, Read, Seek};
use std::ops::Range;

use prost::encode_length_delimiter;

/// The tags of `ModelProto.graph`, `GraphProto.initializer` and `TensorProto.raw_data`.
const PATH: [u64; 3] = [7, 5, 9];

/// A model's message without that data.
pub(super) struct Outline {
    pub message: Vec<u8>,
    /// Where in the file the raw data of each initialiser lies.
    pub spans: Vec<Option<Range<u64>>>,
}

/// The outline of the `size` bytes of `source`.
pub(super) fn outline(source: impl BufRead + Seek, size: u64) -> io::Result<Outline> {
    let mut reader = Reader { source, position: 0, spans: Vec::new() };
    Ok(Outline { message: reader.message(&PATH, size)?, spans: reader.spans })
}

struct Reader<R> {
    source: R,
    position: u64,
    spans: Vec<Option<Range<u64>>>,
}

impl<R: BufRead + Seek> Reader<R> {
    /// The message that ends at `end`, without the field that `path` leads to.
    fn message(&mut self, path: &[u64], end: u64) -> io::Result<Vec<u8>> {
        let mut message = Vec::new();
        while self.position < end {
            let mut head = Vec::new();
            let key = self.varint(&mut head)?;
            let key_length = head.len();
            let length = match key & 7 {
                0 => self.varint(&mut head).map(|_| 0)?,
                1 => 8,
                2 => self.varint(&mut head)?,
                5 => 4,
                _ => return Err(damaged("a field is of no known kind")),
            };
            let field_end = self.position.checked_add(length).filter(|&own| own <= end);
            let field_end = field_end.ok_or_else(|| damaged("a field runs past the end"))?;
            match path {
                [tag] if key == tag << 3 | 2 => self.skip(field_end)?,
                [tag, rest @ ..] if key == tag << 3 | 2 => {
                    self.spans.extend((rest.len() == 1).then_some(None));
                    let inner = self.message(rest, field_end)?;
                    message.extend(&head[..key_length]);
                    encode_length_delimiter(inner.len(), &mut message)?;
                    message.extend(inner);
                }
                _ => {
                    message.extend(head);
                    self.position += (&mut self.source).take(length).read_to_end(&mut message)? as u64;
                }
            }
        }
        Ok(message)
    }

    fn skip(&mut self, end: u64) -> io::Result<()> {
        self.source.seek_relative((end - self.position) as i64)?;
        *self.spans.last_mut().expect("raw data lies in an initialiser") = Some(self.position..end);
        self.position = end;
        Ok(())
    }

    /// The next number, whose bytes it appends to `copy`.
    fn varint(&mut self, copy: &mut Vec<u8>) -> io::Result<u64> {
        let (mut number, mut byte) = (0, [0]);
        for shift in (0..64).step_by(7) {
            self.source.read_exact(&mut byte)?;
            self.position += 1;
            copy.push(byte[0]);
            number |= u64::from(byte[0] & 0x7f) << shift;
            if byte[0] < 0x80 {
                return Ok(number);
            }
        }
        Err(damaged("a number has more than 64 bits"))
    }
}

fn damaged(cause: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}
