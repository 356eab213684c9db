//! Whisper, its windows, and the reading of recordings.

use std::f64::consts::TAU;
use std::io::Cursor;

use einloom::prelude::*;
use einloom_models::{ErrorKind, Listening, Recording, Result, Segment, SpeechModel, Transcriber};
use serde_json::json;

use crate::case::{Case, array, assert_close, assert_matches, assert_refused, fact, fixture};

const RATE: usize = 16_000;
const SHORT: usize = 12_000;

fn samples(recording: Recording) -> Result<Vec<f32>> {
    Ok(recording.samples(RATE).collect::<Result<Vec<_>>>()?.concat())
}

fn tone() -> Vec<f32> {
    samples(Recording::open(fixture("tone.wav")).unwrap()).unwrap()
}

/// The segments, and the language.
fn heard(case: &Case, sound: &[f32], listening: &Listening) -> Result<(Vec<Segment>, Option<String>)> {
    let mut transcriber = Transcriber::load(&case.source())?;
    let mut transcript = transcriber.transcribe(sound.chunks(999).map(|piece| Ok(piece.to_vec())), listening)?;
    Ok((transcript.by_ref().collect::<Result<_>>()?, transcript.language().map(str::to_owned)))
}

fn tokens(segments: &[Segment]) -> Vec<u32> {
    segments.iter().flat_map(|segment| segment.tokens.clone()).collect()
}

/// A WAV file of floats, whose header claims so many bytes of them.
fn wav(rate: u32, channels: u16, samples: &[f32], claimed: u32) -> Result<Recording> {
    let (words, halves) = (
        [claimed.saturating_add(36), 16, rate, rate * u32::from(4 * channels), claimed],
        [3, channels, 4 * channels, 32],
    );
    let ([riff, length, rate, speed, data], [kind, channels, frame, bits]) =
        (words.map(u32::to_le_bytes), halves.map(u16::to_le_bytes));
    let header =
        [b"RIFF", &riff[..], b"WAVEfmt ", &length, &kind, &channels, &rate, &speed, &frame, &bits, b"data", &data];
    let bytes = header.concat().into_iter().chain(samples.iter().flat_map(|sample| sample.to_le_bytes()));
    Recording::from_reader("sound", Cursor::new(Vec::from_iter(bytes)))
}

#[test]
fn whisper_has_the_spectrogram_logits_and_gradients_of_transformers() {
    let (model, sound) =
        (SpeechModel::load(&Case::new("whisper").source()).unwrap(), Tensor::from_slice([1, SHORT], &tone()[..SHORT]));
    assert_close(&model.spectrogram(&sound), "whisper.spectrogram");
    assert_matches("whisper", &model, |model| model.forward(&sound, &array("whisper.tokens")));
}

#[test]
fn a_window_has_the_language_and_the_tokens_of_transformers() {
    // Unlike a trained model, this one would write timestamps unasked.
    let untimed = json!({ "suppress_tokens": Vec::from_iter((0..3).chain(57..115)) });
    let (case, sound) = (Case::new("whisper").with("generation_config.json", untimed), &tone()[..SHORT]);
    let (segments, language) = heard(&case, sound, &Listening::new()).unwrap();
    assert_eq!((tokens(&segments), language), (fact("whisper.plain"), fact("whisper.language")));
    assert_eq!(segments[0].seconds, 0.0..0.75);
    let (segments, _) = heard(&case, sound, &Listening::new().language("de").translate().beams(3)).unwrap();
    assert_eq!(tokens(&segments), fact::<Vec<u32>>("whisper.translated"));
}

#[test]
fn a_long_recording_goes_on_from_its_last_whole_segment() {
    let (segments, _) = heard(&Case::new("whisper"), &tone(), &Listening::new()).unwrap();
    let words = |tokens: Vec<u32>| Vec::from_iter(tokens.into_iter().filter(|&token| token < 56));
    assert_eq!(words(tokens(&segments)), words(fact("whisper.long")));
    let times = Vec::from_iter(segments.iter().flat_map(|segment| [segment.seconds.start, segment.seconds.end]));
    assert!(times.len() > 4 && times.is_sorted() && times[times.len() - 1] <= 2.2, "{times:?}");
}

#[test]
fn what_cannot_be_transcribed_is_refused() {
    let case = Case::new("whisper");
    assert_eq!(heard(&case, &[], &Listening::new()), Ok((Vec::new(), None)));
    assert_refused(heard(&case, &[f32::NAN; 999], &Listening::new()), ErrorKind::Input, &["not finite"]);

    let load = |case: Case, listening| Transcriber::load_for(&case.without("model.safetensors").source(), &listening);
    assert_refused(load(case, Listening::new().language("German")), ErrorKind::Input, &["`German`", "de, en"]);
    let english = Case::new("whisper").with("generation_config.json", json!({ "is_multilingual": false }));
    assert_refused(load(english, Listening::new().translate()), ErrorKind::Input, &["only English"]);
    let longer = Case::new("whisper").with("preprocessor_config.json", json!({ "chunk_length": 2 }));
    assert_refused(load(longer, Listening::new()), ErrorKind::Format, &["chunk_length", "100 frames"]);
    assert_refused(load(Case::new("bart"), Listening::new()), ErrorKind::Unsupported, &["whisper, to transcribe"]);
}

#[test]
fn any_rate_gives_the_same_sound_at_the_same_time() {
    let at = |rate: u32, sample: usize| (TAU * 100.0 * sample as f64 / f64::from(rate)).sin() as f32;
    for rate in [8000, 16_000, 22_050, 44_100, 48_000] {
        // A hiss that the lower rate cannot hold must go, and so must what the two channels disagree on.
        let hiss = |sample: usize| {
            if rate > 40_000 && sample.is_multiple_of(2) {
                0.2
            } else if rate > 40_000 {
                -0.2
            } else {
                0.0
            }
        };
        let stereo =
            (0..rate as usize / 2).flat_map(|sample| [0.3, -0.3].map(|own| at(rate, sample) + hiss(sample) + own));
        let found = samples(wav(rate, 2, &Vec::from_iter(stereo), 4 * rate).unwrap()).unwrap();
        assert_eq!(found.len(), RATE / 2);
        let error =
            (500..RATE / 2 - 500).map(|sample| (found[sample] - at(RATE as u32, sample)).abs()).fold(0.0, f32::max);
        // Half a sample's shift would make it 0.02.
        assert!(error < 0.021, "{rate}: {error}");
    }
}

#[test]
fn a_damaged_recording_is_an_error_but_a_piped_one_is_not() {
    let (file, whole) = (tempfile::NamedTempFile::new().unwrap(), std::fs::read(fixture("tone.wav")).unwrap());
    std::fs::write(&file, &whole[..32_044]).unwrap();
    assert_refused(samples(Recording::open(&file).unwrap()), ErrorKind::Format, &["2.2 s", "cut off at 1.0 s"]);
    assert_eq!(samples(wav(16_000, 1, &[0.5; 8000], u32::MAX).unwrap()), Ok(vec![0.5; 8000]));
    assert_refused(wav(10, 1, &[0.5; 8], 32).and_then(samples), ErrorKind::Unsupported, &["10 Hz"]);
    assert_refused(Recording::open(fixture("noise.png")), ErrorKind::Format, &["noise.png", "FLAC"]);
    assert_refused(Recording::open(fixture("absent.wav")), ErrorKind::Io, &["absent.wav"]);
}

#[test]
fn sound_that_a_reader_would_pass_over_is_an_error() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let hear = |bytes: &[u8]| {
        std::fs::write(&file, bytes).unwrap();
        samples(Recording::open(&file).unwrap())
    };
    let [mp3, mut flac] = ["beep.mp3", "beep.flac"].map(|name| std::fs::read(fixture(name)).unwrap());
    assert_refused(hear(&mp3[..mp3.len() / 2]), ErrorKind::Format, &["0.5 s", "cut off"]);
    assert_eq!(hear(&flac).unwrap().len(), RATE / 2);
    assert_refused(hear(&flac.repeat(2)), ErrorKind::Format, &["joined"]);
    let middle = flac.len() / 2;
    flac[middle] ^= 1;
    assert_refused(hear(&flac), ErrorKind::Format, &["damaged"]);
}

#[test]
fn recordings_that_were_joined_are_heard_whole() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for parts in [["beep.mp3"; 2], ["beep.mp3", "beep-stereo.mp3"], ["beep.ogg"; 2]] {
        std::fs::write(&file, parts.map(|part| std::fs::read(fixture(part)).unwrap()).concat()).unwrap();
        let sound = samples(Recording::open(&file).unwrap()).unwrap();
        // Each beep lasts fifty hundredths of a second.
        let loud = sound.chunks(RATE / 100).filter(|part| part.iter().any(|sample| sample.abs() > 0.04)).count();
        assert!((98..=108).contains(&loud), "{parts:?}: {loud}");
    }
}
