//! Where a fault lies in text or in bytecode.

use crate::bytecode::Artifact;
use crate::error::{Fault, ImportError, Place};
use crate::syntax::LINE_ENDS;

impl Fault {
    /// Turns the offset into a place in `source`.
    pub fn locate(self, file: &str, source: &[u8]) -> ImportError {
        let offset = self.offset.unwrap_or(0);
        let place = if let Some(artifact) = Artifact::find(source) {
            Place::Bytecode { offset, origin: artifact.origin(offset) }
        } else {
            let before = String::from_utf8_lossy(&source[..offset]).replace("\r\n", "\n");
            let column = 1 + before.rsplit(LINE_ENDS).next().unwrap_or_default().chars().count();
            Place::Text { line: before.split(LINE_ENDS).count(), column }
        };
        ImportError { file: file.into(), place, cause: self.cause }
    }
}
