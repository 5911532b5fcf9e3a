//! A body that blocking code writes, as fast as the client takes it.

use std::io::{self, BufWriter, Write};

use axum::body::Body;
use futures_util::stream;
use tokio::sync::{mpsc, oneshot};

use crate::error::{Error, Result};

const PIECE_BYTES: usize = 256 << 10;

/// Runs `work`. An error before it starts the body is the answer, and a later one breaks the body.
pub async fn answer<T: Send + 'static>(
    work: impl FnOnce(&mut Start<T>) -> Result<()> + Send + 'static,
) -> Result<(T, Body)> {
    let ((head, has_head), (pieces, mut received)) = (oneshot::channel(), mpsc::channel(2));
    tokio::task::spawn_blocking(move || {
        let mut start = Start {
            head: Some(head),
            out: BufWriter::with_capacity(PIECE_BYTES, Pieces(pieces.clone())),
        };
        let outcome = work(&mut start).and_then(|()| Ok(start.out.flush()?));
        match (outcome, start.head) {
            (Err(error), Some(head)) => drop(head.send(Err(error))),
            (Err(error), None) => drop(pieces.blocking_send(Err(error))),
            (Ok(()), _) => {}
        }
    });
    let head = has_head.await;
    let head = head.map_err(|_| Error::Internal("no answer was begun".into()))??;
    let pieces = stream::poll_fn(move |context| received.poll_recv(context));
    Ok((head, Body::from_stream(pieces)))
}

pub struct Start<T> {
    head: Option<oneshot::Sender<Result<T>>>,
    out: BufWriter<Pieces>,
}

impl<T> Start<T> {
    /// Lets the answer begin, with what its head needs.
    pub fn with(&mut self, value: T) -> &mut impl Write {
        if let Some(head) = self.head.take() {
            drop(head.send(Ok(value)));
        }
        &mut self.out
    }
}

struct Pieces(mpsc::Sender<Result<Vec<u8>>>);

impl Write for Pieces {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = self.0.blocking_send(Ok(bytes.into()));
        (sent.map(|()| bytes.len())).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
