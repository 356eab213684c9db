//! Finds the classes among folders of images, and the parts to train and to test on.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;
use walkdir::WalkDir;

use super::part::{Part, PartName};
use crate::data::files::{self, Listing};
use crate::data::formats::format::IMAGE_EXTENSIONS;
use crate::data::messages::{ensure, listed, malformed, quoted};
use crate::{Error, ErrorKind, Result};

/// Images that cannot be decoded.
const FOREIGN_EXTENSIONS: [&str; 9] = ["tif", "tiff", "gif", "heic", "heif", "avif", "jp2", "jxl", "dcm"];

/// The images of each class, by its name.
pub type Classes = BTreeMap<String, Vec<PathBuf>>;

/// What a folder holds.
#[derive(Default)]
pub struct Layout {
    pub train: Classes,
    /// Empty unless the folder sets some images apart.
    pub test: Classes,
    pub strays: Vec<PathBuf>,
}

impl Layout {
    /// The layout that the folders' names show: parts above the classes, parts within them, or classes alone.
    pub fn infer(listing: &Listing) -> Result<Layout> {
        let folders = listings(listing)?;
        let test = best(&folders, Part::Test, |_| true).first().copied();
        // Alone, `freight_train` is a class.
        match best(&folders, Part::Train, |name| name.is_pure || test.is_some())[..] {
            [] => {}
            [train] => {
                return Layout::of_parts(listing, unwrapped(train, &Classes::new())?.as_ref().unwrap_or(train), test);
            }
            [first, second, ..] => {
                let (first, second) = (quoted(name(&first.path)), quoted(name(&second.path)));
                return Err(malformed(
                    &listing.path,
                    format_args!("both {first} and {second} could be the part to train on: rename one"),
                ));
            }
        }
        let others = Vec::from_iter(folders.iter().filter(|folder| test.is_none_or(|test| test.path != folder.path)));
        match (test, &others[..]) {
            (Some(test), [train]) if !names(test).is_disjoint(&names(train)) => {
                return Layout::of_parts(listing, train, Some(test));
            }
            (Some(test), _) if names(test).is_subset(&names(listing)) => {
                let folders = others.iter().map(|folder| folder.path.clone()).collect();
                let train = Listing { path: listing.path.clone(), files: listing.files.clone(), folders };
                return Layout::of_parts(&train, &train, Some(test));
            }
            _ => {}
        }
        let parts = Vec::from_iter(listing.folders.iter().filter_map(|folder| PartName::of(folder)));
        let has_pure = |part| parts.iter().any(|name| name.part == part && name.is_pure);
        let is_parted = (has_pure(Part::Train) && has_pure(Part::Test))
            || (parts.len() == folders.len() && parts.iter().any(|name| name.part != parts[0].part));
        ensure!(&listing.path, !is_parted, "its folder of training images needs a folder for each class");
        if folders.iter().all(|class| pure_part(class, Part::Train).is_some()) {
            return Layout::of_parted_classes(listing, &folders);
        }
        check_levels(listing, &folders)?;
        Layout::at_level(listing, 1)
    }

    /// The layout of a preparation of version 1, when parts were known only by their bare names, at the top.
    pub fn of_first_version(listing: &Listing) -> Result<Layout> {
        let folders = listings(listing)?;
        let [train, test] = [Part::Train, Part::Test].map(|part| best(&folders, part, |name| name.is_bare));
        match train.first() {
            Some(train) => Layout::of_parts(listing, train, test.first().copied()),
            None => Layout::at_level(listing, 1),
        }
    }

    /// No parts, and as classes the folders that are `level` deep.
    pub fn at_level(listing: &Listing, level: usize) -> Result<Layout> {
        let mut layout = Layout::default();
        layout.add_level(Part::Train, listing, level)?;
        Ok(layout)
    }

    fn of_parts(listing: &Listing, train: &Listing, test: Option<&Listing>) -> Result<Layout> {
        let mut layout = Layout::at_level(train, 1)?;
        if let Some(test) = test {
            layout.add_level(Part::Test, unwrapped(test, &layout.train)?.as_ref().unwrap_or(test), 1)?;
        }
        if train.path != listing.path {
            let is_used = |path: &PathBuf| train.path.starts_with(path) || test.is_some_and(|test| test.path == *path);
            layout.strays.extend(listing.files.iter().chain(&listing.folders).filter(|path| !is_used(path)).cloned());
        }
        Ok(layout)
    }

    fn of_parted_classes(listing: &Listing, classes: &[Listing]) -> Result<Layout> {
        let mut layout = Layout { strays: listing.files.clone(), ..Layout::default() };
        for class in classes {
            let parts = [Part::Train, Part::Test].map(|part| (part, pure_part(class, part)));
            for path in class.files.iter().chain(&class.folders) {
                match parts.iter().find(|(_, folder)| *folder == Some(path)) {
                    Some(&(part, _)) => layout.add(part, name(&class.path), path)?,
                    None => layout.strays.push(path.clone()),
                }
            }
        }
        Ok(layout)
    }

    fn add_level(&mut self, part: Part, listing: &Listing, level: usize) -> Result<()> {
        self.strays.extend_from_slice(&listing.files);
        listing.folders.iter().try_for_each(|folder| match level {
            1 => self.add(part, name(folder), folder),
            _ => self.add_level(part, &Listing::of(folder)?, level - 1),
        })
    }

    fn add(&mut self, part: Part, class: String, folder: &Path) -> Result<()> {
        let paths = images_under(folder, &mut self.strays)?;
        if paths.is_empty() {
            self.strays.push(folder.to_owned());
        } else {
            let classes = if part == Part::Train { &mut self.train } else { &mut self.test };
            classes.entry(class).or_default().extend(paths);
        }
        Ok(())
    }

    /// Refuses to leave out more than a few images for their format.
    pub fn check_formats(&self) -> Result<()> {
        let is_foreign = |path: &&PathBuf| FOREIGN_EXTENSIONS.contains(&&*files::extension(path));
        let foreign = Vec::from_iter(self.strays.iter().filter(is_foreign));
        let kept: usize = self.train.values().chain(self.test.values()).map(Vec::len).sum();
        let count = foreign.len();
        let cause = "are in a format that cannot be read: save them as PNG, which keeps 16 bits too";
        ensure!(foreign[0], 10 * count <= kept, "{count} images such as this {cause}");
        Ok(())
    }
}

/// Refuses folders that mostly hold no images but the same folders, since either level could name the classes.
fn check_levels(listing: &Listing, folders: &[Listing]) -> Result<()> {
    let is_nested = |folder: &&Listing| !folder.folders.is_empty() && !folder.files.iter().any(|file| is_image(file));
    let nested = Vec::from_iter(folders.iter().filter(is_nested));
    let shared = nested.iter().map(|folder| names(folder)).reduce(|shared, own| &shared & &own).unwrap_or_default();
    ensure!(
        &listing.path,
        nested.len() < 2 || 2 * nested.len() < folders.len() || shared.len() < 2,
        "its classes could be {} or, within each of those, {}: name the parts `train` and `test`, or give the classes' \
         level as the label, 1 or 2",
        listed(names(listing).iter().map(quoted)),
        listed(shared.iter().map(quoted)),
    );
    Ok(())
}

fn listings(listing: &Listing) -> Result<Vec<Listing>> {
    listing.folders.iter().map(|folder| Listing::of(folder)).collect()
}

/// The folders with the best claim to be a `part`, of those whose names are `admitted`. Without classes in it, `train`
/// is a class of vehicle, and `test` holds images that have no labels.
fn best(folders: &[Listing], part: Part, admitted: impl Fn(&PartName) -> bool) -> Vec<&Listing> {
    let claim = |folder: &Listing| {
        PartName::of(&folder.path).filter(|name| name.part == part && admitted(name) && !folder.folders.is_empty())
    };
    let best = folders.iter().filter_map(claim).max();
    folders.iter().filter(|folder| best.is_some() && claim(folder) == best).collect()
}

/// The folder within a class that has the best claim to be a `part`.
fn pure_part(class: &Listing, part: Part) -> Option<&PathBuf> {
    let claim = |folder: &Path| PartName::of(folder).filter(|name| name.part == part && name.is_pure);
    class.folders.iter().filter(|folder| claim(folder).is_some()).max_by_key(|folder| claim(folder))
}

/// The one folder in a part, if the classes are in that, as in `train/train` or `train/images`.
fn unwrapped(part: &Listing, classes: &Classes) -> Result<Option<Listing>> {
    let [only] = &part.folders[..] else { return Ok(None) };
    let inner = Listing::of(only)?;
    if inner.folders.is_empty() || classes.contains_key(&name(only)) {
        return Ok(None);
    }
    Ok(Some(unwrapped(&inner, classes)?.unwrap_or(inner)))
}

/// macOS keeps the accents of a file's name as separate characters.
fn name(folder: &Path) -> String {
    folder.file_name().unwrap_or_default().to_string_lossy().nfc().collect()
}

fn names(listing: &Listing) -> BTreeSet<String> {
    listing.folders.iter().map(|folder| name(folder)).collect()
}

fn is_image(path: &Path) -> bool {
    IMAGE_EXTENSIONS.contains(&&*files::extension(path))
}

/// The images at any depth under `folder`, in order.
pub fn images_under(folder: &Path, strays: &mut Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    let mut images = Vec::new();
    let walk = WalkDir::new(folder).min_depth(1).follow_links(true).sort_by_file_name();
    for entry in walk.into_iter().filter_entry(|entry| !files::is_hidden(entry.file_name())) {
        let entry = entry.map_err(|cause| Error::in_file(ErrorKind::Io, folder, cause))?;
        if entry.file_type().is_file() && is_image(entry.path()) {
            images.push(entry.into_path());
        } else if !entry.file_type().is_dir() {
            strays.push(entry.into_path());
        }
    }
    Ok(images)
}
