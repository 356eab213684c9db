//! The names of models on the Hugging Face Hub.

use super::gguf::is_gguf_name;

/// `owner/name`, perhaps with `/file.gguf` after it, and perhaps with `@revision` at the end.
#[cfg_attr(not(feature = "hub"), expect(dead_code, reason = "only a download needs its parts"))]
pub struct Id<'a> {
    pub text: &'a str,
    pub repository: &'a str,
    pub revision: &'a str,
    /// The path of a GGUF file in the repository.
    pub file: Option<&'a str>,
}

impl Id<'_> {
    pub fn parse(text: &str) -> Option<Id<'_>> {
        let (path, revision) = text.split_once('@').unwrap_or((text, "main"));
        let (repository, file) = match path.match_indices('/').nth(1) {
            Some((slash, _)) => (&path[..slash], Some(&path[slash + 1..])),
            None => (path, None),
        };
        let is_valid = is_path_within(path) && is_path_within(revision) && file.is_some() == is_gguf_name(path);
        is_valid.then_some(Id { text, repository, revision, file })
    }
}

/// Whether `text` is plain names with slashes between them, and so cannot reach outside a folder.
pub fn is_path_within(text: &str) -> bool {
    let allowed = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
    text.split('/').all(|name| !name.is_empty() && !name.starts_with('.') && name.chars().all(allowed))
}
