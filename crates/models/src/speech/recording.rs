//! Reads the sound of a file as a stream.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::{fmt, io, iter, mem};

use symphonia::core::codecs::audio::well_known::CODEC_ID_MP3;
use symphonia::core::codecs::audio::{AudioDecoder, AudioDecoderOptions};
use symphonia::core::errors::Error as Fault;
use symphonia::core::formats::probe::Hint;
use symphonia::core::formats::well_known::FORMAT_ID_FLAC;
use symphonia::core::formats::{FormatOptions, FormatReader, TrackType};
use symphonia::core::io::{MediaSource, MediaSourceStream, ReadOnlySource};
use symphonia::core::meta::MetadataOptions;
use symphonia::core::packet::Packet;
use symphonia::core::units::{Duration, Timestamp};

use super::resampling::{RATES, Resampling};
use crate::{Error, ErrorKind, Result};

const FORMATS: &str = "WAV, AIFF, CAF, FLAC, MP3, Vorbis in Ogg, and AAC or ALAC in MP4 or Matroska";

/// So much may be missing from a whole MP3: a frame at the lowest rate, which encoders differ in counting.
const SLACK_SECONDS: f64 = 0.072;

/// The first track of sound in a file: WAV, AIFF, CAF, FLAC, MP3, Vorbis in Ogg, or AAC or ALAC in MP4 or Matroska. It
/// needs the feature `audio`.
pub struct Recording {
    name: String,
    reader: Box<dyn FormatReader>,
    track: Track,
    /// As the header of a file says. What writes to a pipe cannot go back to its header.
    seconds: Option<f64>,
    /// The seconds so far.
    elapsed: f64,
}

/// The track that is heard.
struct Track {
    id: u32,
    decoder: Box<dyn AudioDecoder>,
    /// As its header says.
    seconds: Option<f64>,
    /// Whether that is a count, and its reader takes any end for the right one. Of an MP3 without a tag it is a guess.
    may_end_early: bool,
    /// Whether it is a FLAC file, whose reader passes over frames that are damaged or out of order.
    is_flac: bool,
    /// Where the next packet is due.
    due: Option<Timestamp>,
}

/// Some samples in one channel, and their rate.
type Piece = (Vec<f32>, usize);

impl Recording {
    /// Opens a file, and reads its header.
    pub fn open(path: impl AsRef<Path>) -> Result<Recording> {
        let path = path.as_ref();
        let file = File::open(path).map_err(|cause| Error::in_file(ErrorKind::Io, path, cause))?;
        Recording::probe(path.display().to_string(), Box::new(file))
    }

    /// The same for a stream, such as standard input, which errors call by this `name`. Most MP4 files cannot be read so.
    pub fn from_reader(name: &str, reader: impl Read + Send + Sync + 'static) -> Result<Recording> {
        Recording::probe(name.to_owned(), Box::new(ReadOnlySource::new(reader)))
    }

    fn probe(name: String, source: Box<dyn MediaSource>) -> Result<Recording> {
        let refuse = |kind, cause: &dyn fmt::Display| {
            Error::new(kind, format_args!("{name}: {cause}. These can be read: {FORMATS}"))
        };
        let (is_file, stream) = (source.is_seekable(), MediaSourceStream::new(source, Default::default()));
        let reader = symphonia::default::get_probe()
            .probe(&Hint::new(), stream, FormatOptions::default(), MetadataOptions::default())
            .map_err(|cause| refuse(ErrorKind::Format, &format_args!("it is not a readable recording ({cause})")))?;
        let track = Track::of(&*reader).map_err(|cause| match cause {
            Fault::Unsupported(cause) => {
                refuse(ErrorKind::Unsupported, &format_args!("its codec is not supported, as Opus is not ({cause})"))
            }
            cause => refuse(ErrorKind::Format, &cause),
        })?;
        Ok(Recording { name, reader, seconds: track.seconds.filter(|_| is_file), track, elapsed: 0.0 })
    }

    /// Its length, if it is a file whose header gives one.
    pub fn seconds(&self) -> Option<f64> {
        self.seconds
    }

    /// Its sound in short pieces, as the mean of its channels, with so many samples in a second.
    pub fn samples(self, rate: usize) -> impl Iterator<Item = Result<Vec<f32>>> {
        let (mut recording, mut resampling) = (Some(self), None::<Resampling>);
        iter::from_fn(move || {
            let piece = recording.as_mut()?.piece();
            let Ok(Some((samples, own_rate))) = piece else {
                recording = None;
                return Some(piece.and_then(|_| resampling.take().map_or(Ok(Vec::new()), Resampling::finish)));
            };
            let mut convert = || {
                // Recordings that were joined may differ in their rates.
                let before = resampling.take_if(|it| it.from != own_rate).map_or(Ok(Vec::new()), Resampling::finish)?;
                let current = match resampling.take() {
                    Some(current) => current,
                    None => Resampling::new(own_rate, rate)?,
                };
                Ok([before, resampling.insert(current).push(&samples)?].concat())
            };
            Some(convert())
        })
    }

    fn piece(&mut self) -> Result<Option<Piece>> {
        let piece = self.decode().or_else(|cause| {
            let fault = match (cause, self.seconds) {
                (Fault::IoError(cause), seconds) if cause.kind() == io::ErrorKind::UnexpectedEof => match seconds {
                    Some(seconds) if self.track.is_flac => {
                        format!("its header promises {seconds:.1} s, but it is cut off or joined to something else")
                    }
                    Some(seconds) => format!("its header promises {seconds:.1} s, but it is cut off"),
                    None => return Ok(None),
                },
                (cause, _) => format!("it cannot be read ({cause})"),
            };
            Err(Error::new(ErrorKind::Format, format_args!("{}: {fault} at {:.1} s", self.name, self.elapsed)))
        })?;
        if let Some((samples, rate)) = &piece {
            if !RATES.contains(rate) {
                let cause = format_args!("its rate of {rate} Hz is not from {} to {}", RATES.start(), RATES.end());
                return Err(Error::new(ErrorKind::Unsupported, format_args!("{}: {cause}", self.name)));
            }
            self.elapsed += samples.len() as f64 / *rate as f64;
        }
        Ok(piece)
    }

    /// Recordings may be joined end to end: each then needs a decoder of its own, and the header tells only of the first.
    fn decode(&mut self) -> Result<Option<Piece>, Fault> {
        loop {
            match self.reader.next_packet() {
                Ok(Some(mut packet)) if packet.track_id == self.track.id => {
                    self.track.check_order(&packet)?;
                    // All that lies beyond the header's length would count as padding.
                    packet.trim_end = Duration::ZERO;
                    let piece = self.track.decode(&packet).or_else(|_| {
                        self.track = Track::of(&*self.reader)?;
                        self.track.decode(&packet)
                    });
                    return piece.map(Some);
                }
                Ok(Some(_)) => {}
                Ok(None) if self.is_short() => return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into()),
                Ok(None) => return Ok(None),
                Err(Fault::ResetRequired) => self.track = Track::of(&*self.reader)?,
                Err(fault) => return Err(fault),
            }
        }
    }

    fn is_short(&self) -> bool {
        self.track.may_end_early && self.seconds.is_some_and(|promised| self.elapsed + SLACK_SECONDS < promised)
    }
}

impl Track {
    fn of(reader: &dyn FormatReader) -> Result<Track, Fault> {
        let (track, codec) = reader
            .default_track(TrackType::Audio)
            .and_then(|track| Some((track, track.codec_params.as_ref()?.audio()?)))
            .ok_or(Fault::DecodeError("it has no track of sound"))?;
        let decoder = symphonia::default::get_codecs().make_audio_decoder(codec, &AudioDecoderOptions::default())?;
        let seconds = track.num_frames.zip(codec.sample_rate).map(|(frames, rate)| frames as f64 / f64::from(rate));
        let may_end_early = codec.codec == CODEC_ID_MP3 && track.delay.is_some();
        let is_flac = reader.format_info().format == FORMAT_ID_FLAC;
        Ok(Track { id: track.id, decoder, seconds, may_end_early, is_flac, due: None })
    }

    fn check_order(&mut self, packet: &Packet) -> Result<(), Fault> {
        let due = mem::replace(&mut self.due, packet.pts.checked_add(packet.dur));
        if self.is_flac && due.is_some_and(|due| due != packet.pts) {
            return Err(Fault::DecodeError("a frame is damaged, or another FLAC file is joined to this one"));
        }
        Ok(())
    }

    fn decode(&mut self, packet: &Packet) -> Result<Piece, Fault> {
        let (sound, mut interleaved) = (self.decoder.decode(packet)?, Vec::<f32>::new());
        sound.copy_to_vec_interleaved(&mut interleaved);
        let channels = sound.spec().channels().count().max(1);
        let mixed = interleaved.chunks(channels).map(|frame| frame.iter().sum::<f32>() / channels as f32);
        Ok((mixed.collect(), sound.spec().rate() as usize))
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recording").field("name", &self.name).field("seconds", &self.seconds).finish_non_exhaustive()
    }
}
