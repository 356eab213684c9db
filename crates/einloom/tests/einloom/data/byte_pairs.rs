//! Byte-pair encoding.

use einloom::Result;
use einloom::data::{Dataset, Preparation, ReadOptions, Tokens, Vocabulary};

use super::{Folder, assert_refused};

fn with_merges(merges: &str) -> Result<Preparation> {
    let text = format!(r#"{{"context":4,"vocabulary":{{"merges":{merges}}}}}"#);
    format!(r#"{{"version":3,"inputs":{{"text":{text}}},"target":"next_token"}}"#).parse()
}

#[test]
fn the_commonest_pairs_within_words_become_tokens() {
    let vocabulary = Vocabulary::new("ab ab ab ab abc abc xy", Tokens::BytePairs(1000));
    let tokens = Vec::from_iter((256..vocabulary.size() as i32).map(|token| vocabulary.decode(&[token])));
    assert_eq!(tokens, ["ab", " ab", " abc"]);
    assert_eq!(vocabulary.encode("ab abc xab").unwrap(), [256, 258, 32, 120, 256]);
    assert_eq!(Vocabulary::new("ab ab ab ab abc abc", Tokens::BytePairs(257)).size(), 257);
}

#[test]
fn any_text_comes_back_whole() {
    let text = String::from_iter(('\0'..'\u{900}').chain("日本 🙂\u{10ffff}".chars()));
    for seen in ["", "日本 日本 日本 🙂🙂"] {
        let vocabulary = Vocabulary::new(seen, Tokens::BytePairs(300));
        let tokens = vocabulary.encode(&text).unwrap();
        assert_eq!(
            (vocabulary.decode(&tokens), vocabulary.count_characters(&tokens)),
            (text.clone(), text.chars().count())
        );
    }
}

#[test]
fn a_long_text_has_the_tokens_of_its_parts() {
    let sentence = "  It's\n\n   naïve, 12 times.";
    let vocabulary = Vocabulary::new(&sentence.repeat(3), Tokens::BytePairs(300));
    assert!(vocabulary.encode(&sentence.repeat(5000)).unwrap() == vocabulary.encode(sentence).unwrap().repeat(5000));
}

#[test]
fn merges_come_from_the_training_part_and_are_saved() {
    let (folder, options) = (Folder::new(), ReadOptions::new().context(4).tokens(Tokens::BytePairs(300)));
    let path = folder.write("book.txt", "ab\n  ".repeat(100) + &"zz ".repeat(10));
    let data = Dataset::read(&path, &options).unwrap();
    let saved: Preparation = data.preparation().to_string().parse().unwrap();
    assert_eq!(&saved, data.preparation());
    let vocabulary = saved.vocabulary().unwrap();
    assert_eq!(vocabulary.encode("zz").unwrap(), [122, 122]);
    // One token spans the line's end and a space of the next.
    let new = saved.read(folder.write("new.txt", "ab\n  ab")).unwrap();
    assert_eq!(new.tensor().to_vec::<i32>().unwrap(), vocabulary.encode("ab\n  ab").unwrap());
    assert_eq!(new.tensor().numel(), 3);
    assert_refused(Dataset::read(&path, &options.tokens(Tokens::BytePairs(100))), &["from 256"]);
}

#[test]
fn saved_merges_are_numbered_in_order_and_checked() {
    let preparation = with_merges(r#"[["Ġ","t"],["h","e"],["Ġt","he"]]"#).unwrap();
    assert_eq!(preparation.vocabulary().unwrap().encode("he the t").unwrap(), [257, 258, 256]);
    assert_refused(with_merges(r#"[["Ġt","he"]]"#), &["malformed", "merges"]);
}
