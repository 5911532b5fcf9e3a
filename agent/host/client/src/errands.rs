//! What a command asks of the running client, on a socket that only root can use.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::about;

const FOLDER: &str = "/run/falsework-link";
/// The name has the version.
const SOCKET: &str = "/run/falsework-link/socket.1";
/// For a client that is just starting.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub enum Errand {
    Status,
    Mount {
        tag: String,
        folder: PathBuf,
        options: Vec<String>,
    },
}

/// Prints the answer.
pub fn ask(errand: &Errand) -> io::Result<()> {
    let began = Instant::now();
    let stream = loop {
        match UnixStream::connect(SOCKET) {
            Ok(stream) => break stream,
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                return Err(about("only root can do this", error));
            }
            Err(_) if began.elapsed() < PATIENCE => thread::sleep(Duration::from_millis(100)),
            Err(error) => return Err(about("`falsework-link run` is not running", error)),
        }
    };
    send(&stream, errand)?;
    let answer = receive::<Result<String, String>>(&stream)?.map_err(io::Error::other)?;
    io::stdout().write_all(answer.as_bytes())
}

/// Answers each on a thread of its own. The file is a lock that keeps a second client out.
pub fn listen(
    answer: impl Fn(Errand) -> io::Result<String> + Clone + Send + 'static,
) -> io::Result<File> {
    (DirBuilder::new().recursive(true).mode(0o700).create(FOLDER))
        .map_err(|it| about(FOLDER, it))?;
    let lock = File::open(FOLDER).map_err(|it| about(FOLDER, it))?;
    lock.try_lock()
        .or(Err(io::Error::other("it is running already")))?;
    let _ = fs::remove_file(SOCKET);
    let listener = UnixListener::bind(SOCKET)?;
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let answer = answer.clone();
            thread::spawn(move || {
                send(
                    &stream,
                    &answer(receive(&stream)?).map_err(|it| it.to_string()),
                )
            });
        }
    });
    Ok(lock)
}

fn send(mut stream: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    stream.write_all(&postcard::to_allocvec(message).map_err(io::Error::other)?)?;
    stream.shutdown(Shutdown::Write)
}

fn receive<T: DeserializeOwned>(mut stream: &UnixStream) -> io::Result<T> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes)?;
    postcard::from_bytes(&bytes).or(Err(io::Error::other("the client has ended")))
}
