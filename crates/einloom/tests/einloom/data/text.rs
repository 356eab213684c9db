//! Vocabularies, and windows of text.

use einloom::Result;
use einloom::data::{Dataset, Loader, ReadOptions, Tokens, Vocabulary};
use einloom::prelude::*;

use super::{Folder, assert_refused, contents, whole};

fn read(text: impl AsRef<[u8]>, options: &ReadOptions) -> Result<Dataset> {
    Dataset::read(Folder::new().write("book.txt", text), options)
}

fn windows(data: &Dataset, tokens: &Tensor) -> Vec<String> {
    tokens.to_rows().unwrap().iter().map(|row| data.preparation().vocabulary().unwrap().decode(row)).collect()
}

#[test]
fn targets_are_one_token_later_and_the_test_part_is_the_end() {
    let options = ReadOptions::new().context(3).test_share(0.5);
    let data = read("abcdéfghijklmn", &options).unwrap();
    assert_eq!([windows(&data, &data.train().0), windows(&data, &data.train().1)], [["abc", "déf"], ["bcd", "éfg"]]);
    assert_eq!([windows(&data, &data.test().0), windows(&data, &data.test().1)], [["hij", "klm"], ["ijk", "lmn"]]);

    let data = read("abcdéfghijklmn", &options.stride(1)).unwrap();
    let (_, targets) = Loader::new(data.train(), 9).unwrap().batch(0).unwrap();
    assert_eq!(windows(&data, &targets), ["bcd", "cdé", "déf", "éfg"]);
    assert_eq!((data.train().0.storage_bytes(), data.test().0.size(0)), (Ok(14 * 4), 2));
}

#[test]
fn marks_and_line_ends_do_not_enter_the_vocabulary() {
    let options = whole().context(2);
    let clean = read("one\ntwo\n", &options).unwrap();
    for text in ["\u{feff}one\r\ntwo\r\n", "one\rtwo\n"] {
        let data = read(text, &options).unwrap();
        assert_eq!((contents(&data), data.preparation()), (contents(&clean), clean.preparation()));
    }
}

#[test]
fn a_prompt_is_read_as_the_text_was() {
    let data = read("one\ntwo\n", &whole().context(2)).unwrap();
    let prompt = |text: &str| data.preparation().read(Folder::new().write("prompt.txt", text));
    assert_eq!(windows(&data, prompt("\u{feff}two\r\non").unwrap().tensor()), ["two\non"]);
    assert_refused(prompt("two\nsix"), &["prompt.txt: line 2: 's' is not in the vocabulary"]);
}

#[test]
fn options_for_another_format_are_noted() {
    let data = read("id,a\n1,2\n", &whole().context(2).ignore(["id"]).header(true)).unwrap();
    assert_eq!(data.notes(), ["options that have no effect on text: ignore, header"]);
}

#[test]
fn a_file_that_is_plainly_no_text_is_told_what_it_is() {
    for (name, cause) in [("set.tar.gz", "unpack it"), ("x.npy", "one array"), ("cat.JPG", "one image")] {
        assert_refused(Dataset::read(Folder::new().write(name, [0]), &whole()), &[name, cause]);
    }
}

#[test]
fn what_is_not_enough_text_is_refused() {
    assert_refused(read("short", &ReadOptions::new()), &["book.txt", "5 tokens are too few"]);
    assert_refused(read("short", &ReadOptions::new().context(usize::MAX)), &["too few"]);
    assert_refused(read(b"one\ncaf\xe9", &whole()), &["book.txt: line 2", "UTF-8"]);
    assert_refused(read("text", &whole().context(0)), &["at least 1"]);
    let folder = Folder::new();
    let path = folder.write("huge.txt", "");
    std::fs::File::create(&path).unwrap().set_len((1 << 30) + 1).unwrap();
    assert_refused(Dataset::read(path, &whole()), &["huge.txt", "limit of 1 GiB"]);
}

#[test]
fn bytes_spell_anything_and_characters_only_their_own() {
    let (bytes, characters) = (Vocabulary::new("ab", Tokens::Bytes), Vocabulary::new("ab", Tokens::Characters));
    assert_eq!((bytes.size(), bytes.encode("aé")), (256, Ok(vec![97, 0xc3, 0xa9])));
    assert_eq!((&*bytes.decode(&[0xc3, 0xa9, 0xc3, 300]), &*characters.decode(&[1, 2, -1])), ("é��", "b��"));
    assert_refused(characters.encode("aé"), &["'é' is not in the vocabulary"]);
}
