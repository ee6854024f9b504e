//! What is too large for one message: gzipped, in pieces. All of this blocks.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};

use bytes::Bytes;
use flate2::Compression;
use flate2::bufread::GzDecoder;
use serde::{Deserialize, Serialize};

use super::link::Miss;
use super::streams::{Stream, insisting};
use crate::model::Error;

/// NATS takes 1 MiB by default, and answers in base 64.
const PIECE_BYTES: u64 = 512 << 10;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Blob {
    /// Runs of consecutive sequences, each as its first and its last.
    pieces: Vec<(u64, u64)>,
    /// Of the pieces as they are stored.
    digest: String,
    pub bytes: u64,
}

pub(super) enum Failure {
    Missed(Miss),
    /// The pieces are not what they were.
    Changed,
    Own(Error),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Own(Error::Storage(format!("cannot use a temporary file: {error}")))
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Own(error) => error,
            // No entry names the pieces.
            Failure::Missed(Miss::Unanswered) => Miss::Unheard.into(),
            Failure::Missed(miss) => miss.into(),
            Failure::Changed => Miss::NoMessage.into(),
        }
    }
}

impl Blob {
    pub fn upload(stream: &Stream, content: impl Read) -> Result<Self, Failure> {
        let (link, mut blob, mut hasher) = (&stream.link, Self::default(), blake3::Hasher::new());
        link.runtime.block_on(stream.create()).map_err(Failure::Missed)?;
        let mut packed = flate2::read::GzEncoder::new(content, Compression::fast());
        loop {
            let mut piece = Vec::new();
            if packed.by_ref().take(PIECE_BYTES).read_to_end(&mut piece)? == 0 {
                return Ok(Self { digest: hasher.finalize().to_string(), ..blob });
            }
            hasher.update(&piece);
            blob.bytes += piece.len() as u64;
            let piece = Bytes::from(piece);
            let stored = insisting(|| link.publish(stream.subject("piece"), piece.clone()));
            match (link.runtime.block_on(stored).map_err(Failure::Missed)?, blob.pieces.last_mut())
            {
                (sequence, Some((_, last))) if sequence == *last + 1 => *last = sequence,
                (sequence, _) => blob.pieces.push((sequence, sequence)),
            }
        }
    }

    /// Fetches all of it first, so that no transaction waits for the network.
    pub fn download(&self, stream: &Stream) -> Result<impl Read + use<>, Failure> {
        let (link, mut hasher) = (&stream.link, blake3::Hasher::new());
        let mut file: File = tempfile::tempfile_in(&link.scratch)?;
        for sequence in self.pieces.iter().flat_map(|&(first, last)| first..=last) {
            let piece = link
                .runtime
                .block_on(insisting(|| stream.at(sequence)))
                .map_err(Failure::Missed)?;
            hasher.update(&piece);
            file.write_all(&piece)?;
        }
        file.rewind()?;
        match hasher.finalize().to_string() == self.digest {
            true => Ok(GzDecoder::new(BufReader::new(file))),
            false => Err(Failure::Changed),
        }
    }
}
