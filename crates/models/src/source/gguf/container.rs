//! One file in the GGUF format: a header of typed values and of tensors' places, and then the tensors' bytes.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::encoding::Encoding;
use crate::source::{Config, MAX_SIZE};
use crate::{Error, ErrorKind, Result};

pub const MAGIC: [u8; 4] = *b"GGUF";
/// The most bytes in a header, as for safetensors. The largest vocabularies take a sixth of this.
const MAX_HEADER: u64 = 100_000_000;
/// The most keys, and the most tensors.
const MAX_ENTRIES: usize = 1 << 16;
/// The most items in a list: four times the merges of the largest vocabularies.
const MAX_ITEMS: usize = 1 << 21;
/// The most bytes in a text.
const MAX_TEXT: usize = 1 << 24;
const MAX_RANK: usize = 4;
const USUAL_ALIGNMENT: u64 = 32;
/// The number of the type of value that is a list.
const LIST: u32 = 9;

/// What a file's header says.
#[derive(Debug)]
pub struct Container {
    pub path: PathBuf,
    /// Each list has only a note of its length here.
    values: Map<String, Value>,
    /// Where each list starts. They stay in the file until they are wanted, since a vocabulary is large.
    lists: BTreeMap<String, u64>,
    pub tensors: BTreeMap<String, Entry>,
}

/// Where a tensor is, and in what form.
#[derive(Debug)]
pub struct Entry {
    /// The outermost axis first, which is the reverse of the file's order.
    pub shape: Vec<usize>,
    pub encoding: Encoding,
    pub start: u64,
    bytes: u64,
}

impl Container {
    /// Reads the header, and checks it against the size of the file.
    pub fn open(path: &Path) -> Result<Container> {
        let mut header = Cursor::open(path, 0)?;
        header.signature()?;
        let (tensors, keys) = (header.count("tensors", MAX_ENTRIES)?, header.count("keys", MAX_ENTRIES)?);
        let mut container =
            Container { path: path.to_owned(), values: Map::new(), lists: BTreeMap::new(), tensors: BTreeMap::new() };
        (0..keys).try_for_each(|_| container.read_key(&mut header))?;
        for _ in 0..tensors {
            let name = header.name()?;
            if container.tensors.insert(name, header.entry()?).is_some() {
                return Err(header.fault("comes twice"));
            }
        }
        container.place_tensors(header.position, header.size)?;
        Ok(container)
    }

    /// The values, all yet to be read.
    pub fn metadata(&self) -> Config {
        Config::new(self.path.clone(), self.values.clone())
    }

    /// The list under `key`, if there is such a key.
    pub fn list<T: DeserializeOwned>(&self, key: &str) -> Result<Option<Vec<T>>> {
        let Some(&start) = self.lists.get(key) else {
            return self.metadata().optional(key);
        };
        let mut cursor = Cursor { subject: format!("`{key}`"), ..Cursor::open(&self.path, start)? };
        let (kind, count) = cursor.list_start()?;
        let item = |_| T::deserialize(cursor.value(kind)?).map_err(|cause| cursor.fault(format!("is wrong: {cause}")));
        (0..count).map(item).collect::<Result<_>>().map(Some)
    }

    fn read_key(&mut self, header: &mut Cursor<'_>) -> Result<()> {
        let key = header.name()?;
        let value = match header.u32()? {
            LIST => {
                self.lists.insert(key.clone(), header.position);
                let (kind, count) = header.list_start()?;
                (0..count).try_for_each(|_| header.value(kind).map(drop))?;
                format!("a list of {count}").into()
            }
            kind => header.value(kind)?,
        };
        self.values.insert(key, value).map_or(Ok(()), |_| Err(header.fault("comes twice")))
    }

    /// Counts each tensor's start from that of the file, and checks that it has bytes of its own there.
    fn place_tensors(&mut self, header_end: u64, size: u64) -> Result<()> {
        const KEY: &str = "general.alignment";
        let metadata = self.metadata();
        let alignment = metadata.optional::<u32>(KEY)?.map_or(USUAL_ALIGNMENT, u64::from);
        if !alignment.is_power_of_two() {
            return Err(metadata.invalid(KEY, format_args!("must be a power of two, not {alignment}")));
        }
        let data = header_end.next_multiple_of(alignment);
        let (mut entries, mut end) = (Vec::from_iter(&mut self.tensors), data);
        entries.sort_by_key(|(_, entry)| entry.start);
        for (name, entry) in entries {
            entry.start = entry.start.saturating_add(data);
            let overlaps = entry.start < end;
            end = entry.start.saturating_add(entry.bytes);
            if end > size {
                let cause = format_args!("ends at byte {end}, but the file is cut off at {size}");
                return Err(metadata.invalid(name, cause));
            } else if overlaps || !entry.start.is_multiple_of(alignment) {
                let cause = format_args!("starts at byte {}, which is out of line or in another tensor", entry.start);
                return Err(metadata.invalid(name, cause));
            }
        }
        Ok(())
    }
}

/// A place in a header. It never allocates more than is left of the file.
struct Cursor<'a> {
    path: &'a Path,
    reader: BufReader<File>,
    position: u64,
    size: u64,
    /// What is being read, for errors.
    subject: String,
}

impl Cursor<'_> {
    fn open(path: &Path, position: u64) -> Result<Cursor<'_>> {
        let open = || -> io::Result<_> {
            let mut file = File::open(path)?;
            file.seek(SeekFrom::Start(position))?;
            Ok((file.metadata()?.len(), BufReader::new(file)))
        };
        let (size, reader) = open().map_err(|cause| Error::in_file(ErrorKind::Io, path, cause))?;
        Ok(Cursor { path, reader, position, size, subject: "its header".to_owned() })
    }

    fn signature(&mut self) -> Result<()> {
        let refused = |kind, cause: &dyn Display| Err(Error::in_file(kind, self.path, cause));
        let (magic, version) = (self.bytes()?, self.u32()?);
        match (&magic, version) {
            (&MAGIC, 2 | 3) => Ok(()),
            (&MAGIC, _) if version.swap_bytes() <= 3 => refused(ErrorKind::Unsupported, &"it is big-endian"),
            (&MAGIC, _) => {
                refused(ErrorKind::Unsupported, &format_args!("it is GGUF of version {version}, not 2 or 3"))
            }
            (b"vers", _) => {
                refused(ErrorKind::Format, &"it is only a Git LFS pointer: `git lfs pull` fetches the file")
            }
            _ => refused(ErrorKind::Format, &"it is not a GGUF file"),
        }
    }

    /// The name of a key or a tensor, which errors then speak of.
    fn name(&mut self) -> Result<String> {
        self.subject = format!("the name at byte {}", self.position);
        let name = self.text()?;
        self.subject = format!("`{name:.100}`");
        Ok(name)
    }

    fn entry(&mut self) -> Result<Entry> {
        let rank = self.u32()?;
        let rank = self.limited(rank.into(), "axes", MAX_RANK)?;
        let mut shape = (0..rank).map(|_| self.count("cells on an axis", MAX_SIZE)).collect::<Result<Vec<_>>>()?;
        shape.reverse();
        let encoding = Encoding::numbered(self.u32()?).map_err(|name| {
            let cause = format_args!("{} has the type {name}, which is not supported", self.subject);
            Error::in_file(ErrorKind::Unsupported, self.path, cause)
        })?;
        let misshapen = || self.fault(format_args!("has the shape {shape:?}, which its type cannot hold"));
        let bytes = encoding.bytes(&shape).ok_or_else(misshapen)?;
        Ok(Entry { shape, encoding, start: u64::from_le_bytes(self.bytes()?), bytes })
    }

    /// The type of a list's items, and their count.
    fn list_start(&mut self) -> Result<(u32, usize)> {
        Ok((self.u32()?, self.count("items", MAX_ITEMS)?))
    }

    /// A value that is not a list, of the type with this number.
    fn value(&mut self, kind: u32) -> Result<Value> {
        Ok(match kind {
            0 => u8::from_le_bytes(self.bytes()?).into(),
            1 => i8::from_le_bytes(self.bytes()?).into(),
            2 => u16::from_le_bytes(self.bytes()?).into(),
            3 => i16::from_le_bytes(self.bytes()?).into(),
            4 => self.u32()?.into(),
            5 => i32::from_le_bytes(self.bytes()?).into(),
            6 => float(f32::from_le_bytes(self.bytes()?).into()),
            7 => (self.bytes()? != [0]).into(),
            8 => self.text()?.into(),
            LIST => return Err(self.fault("has lists within a list")),
            10 => u64::from_le_bytes(self.bytes()?).into(),
            11 => i64::from_le_bytes(self.bytes()?).into(),
            12 => float(f64::from_le_bytes(self.bytes()?)),
            _ => return Err(self.fault(format_args!("has a value of the unknown type {kind}"))),
        })
    }

    fn text(&mut self) -> Result<String> {
        let length = self.count("bytes of text", MAX_TEXT)?;
        self.advance(length)?;
        let mut bytes = vec![0; length];
        self.fill(&mut bytes)?;
        String::from_utf8(bytes).map_err(|_| self.fault("has text that is not UTF-8"))
    }

    fn count(&mut self, things: &str, limit: usize) -> Result<usize> {
        let count = u64::from_le_bytes(self.bytes()?);
        self.limited(count, things, limit)
    }

    fn limited(&self, count: u64, things: &str, limit: usize) -> Result<usize> {
        let within = usize::try_from(count).ok().filter(|&count| count <= limit);
        within.ok_or_else(|| self.fault(format_args!("has {count} {things}, and the limit is {limit}")))
    }

    fn u32(&mut self) -> Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn bytes<const COUNT: usize>(&mut self) -> Result<[u8; COUNT]> {
        let mut bytes = [0; COUNT];
        self.advance(COUNT)?;
        self.fill(&mut bytes).map(|()| bytes)
    }

    /// Checks that so many more bytes may be read.
    fn advance(&mut self, count: usize) -> Result<()> {
        self.position += count as u64;
        if self.position > self.size {
            return Err(self.fault(format_args!("is not whole: the file is cut off at byte {}", self.size)));
        } else if self.position > MAX_HEADER {
            return Err(self.fault(format_args!("goes past the limit of {MAX_HEADER} bytes for a header")));
        }
        Ok(())
    }

    fn fill(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.reader.read_exact(bytes).map_err(|cause| Error::in_file(ErrorKind::Io, self.path, cause))
    }

    fn fault(&self, fault: impl Display) -> Error {
        Error::in_file(ErrorKind::Format, self.path, format_args!("{} {fault}", self.subject))
    }
}

/// JSON would make `null` of a number that is not finite, and it would pass for unset. As text, it is refused if read.
fn float(number: f64) -> Value {
    if number.is_finite() { number.into() } else { number.to_string().into() }
}
