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

/// The order of variants and fields is part of the format: a command may be newer than the client.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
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
    io::stdout().write_all(exchange(&stream, errand)?.as_bytes())
}

fn exchange(stream: &UnixStream, errand: &Errand) -> io::Result<String> {
    send(stream, errand)?;
    receive::<Result<String, String>>(stream, "the client has ended")?.map_err(io::Error::other)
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
            thread::spawn(move || attend(&stream, answer));
        }
    });
    Ok(lock)
}

fn attend(stream: &UnixStream, answer: impl Fn(Errand) -> io::Result<String>) -> io::Result<()> {
    let errand = receive(stream, "the running client is too old for this command");
    send(
        stream,
        &errand.and_then(answer).map_err(|it| it.to_string()),
    )
}

fn send(mut stream: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    stream.write_all(&postcard::to_allocvec(message).map_err(io::Error::other)?)?;
    stream.shutdown(Shutdown::Write)
}

fn receive<T: DeserializeOwned>(mut stream: &UnixStream, if_malformed: &str) -> io::Result<T> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes)?;
    postcard::from_bytes(&bytes).or(Err(io::Error::other(if_malformed)))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::releases;

    type Answer = Result<&'static str, &'static str>;

    fn examples() -> [(&'static str, Errand, Answer); 2] {
        let mount = Errand::Mount {
            tag: "www".into(),
            folder: "/srv".into(),
            options: vec!["ro".into(), "nodev".into()],
        };
        [
            ("status", Errand::Status, Ok("31\tfiles\twww\n")),
            ("mount", mount, Err("no view has the tag")),
        ]
    }

    /// What one side says, and what it comes to, when the other side says this.
    fn hearing<T>(bytes: &[u8], side: impl FnOnce(&UnixStream) -> T) -> (Vec<u8>, T) {
        let ((near, mut far), mut said) = (UnixStream::pair().unwrap(), Vec::new());
        far.write_all(bytes).unwrap();
        far.shutdown(Shutdown::Write).unwrap();
        let outcome = side(&near);
        far.read_to_end(&mut said).unwrap();
        (said, outcome)
    }

    fn command(errand: &Errand, answer: &[u8]) -> (Vec<u8>, Result<String, String>) {
        hearing(answer, |it| {
            exchange(it, errand).map_err(|it| it.to_string())
        })
    }

    fn client(request: &[u8], expected: &Errand, answer: Answer) -> Vec<u8> {
        let answer = |errand| {
            assert_eq!(errand, *expected);
            answer.map(String::from).map_err(io::Error::other)
        };
        hearing(request, |it| attend(it, answer).unwrap()).0
    }

    /// The install script replaces the command, and leaves the old client running.
    #[test]
    fn samples_of_every_release_are_what_both_sides_say_and_understand() {
        let make = |folder: &Path| {
            fs::write(folder.join("socket"), SOCKET).unwrap();
            for (name, errand, answer) in examples() {
                let (request, path) = (command(&errand, b"").0, folder.join(name));
                fs::write(
                    path.with_extension("answer"),
                    client(&request, &errand, answer),
                )
                .unwrap();
                fs::write(path.with_extension("request"), request).unwrap();
            }
        };
        releases::check("link-errands", make, |folder| {
            assert_eq!(fs::read_to_string(folder.join("socket")).unwrap(), SOCKET);
            for (name, errand, answer) in examples() {
                let read = |part| fs::read(folder.join(name).with_extension(part)).unwrap();
                let (request, said) = (read("request"), read("answer"));
                assert_eq!(client(&request, &errand, answer), said);
                let answer = answer.map(String::from).map_err(String::from);
                assert_eq!(command(&errand, &said), (request, answer));
            }
        });
    }

    #[test]
    fn an_errand_that_the_client_does_not_know_is_refused_with_the_reason() {
        let said = client(&[99], &Errand::Status, Ok(""));
        let refusal = command(&Errand::Status, &said).1.unwrap_err();
        assert!(refusal.contains("too old"), "{refusal}");
    }
}
