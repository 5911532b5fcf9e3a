//! A running store, and a client for it.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use serde_json::{Value, json};
use tempfile::TempDir;
use ureq::http::{HeaderMap, Request};
use uuid::Uuid;

use crate::s3::{Prefix, SERVER_VARIABLE};
use crate::samples::{patched, position};

pub const SECRET: &str = "a secret for the tests";
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Store {
    pub url: String,
    pub process: Child,
    pub dir: TempDir,
    pub bucket: Option<Prefix>,
}

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Answer {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    /// The body of a success.
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.json());
        self.json()
    }

    /// The status and the code of a refusal.
    pub fn problem(&self) -> String {
        assert_eq!(self.headers["content-type"], "application/problem+json");
        format!("{} {}", self.status, self.json()["code"].as_str().unwrap())
    }
}

fn command(
    verb: &str,
    dir: &TempDir,
    bucket: Option<&Prefix>,
    settings: &[(&str, &str)],
) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_falsework-store"));
    command
        .arg(verb)
        .env("FALSEWORK_STORE_DIR", dir.path())
        .env("FALSEWORK_STORE_SECRET", SECRET)
        .env("FALSEWORK_STORE_LISTEN", "127.0.0.1:0")
        .env("FALSEWORK_STORE_S3_URL", "")
        .envs(bucket.into_iter().flat_map(Prefix::settings))
        .envs(settings.iter().copied());
    command
}

#[track_caller]
pub fn assert_stops(
    dir: &TempDir,
    bucket: Option<&Prefix>,
    settings: &[(&str, &str)],
    words: &str,
) {
    assert_fails(command("serve", dir, bucket, settings), words);
}

#[track_caller]
fn assert_fails(mut command: Command, words: &str) {
    let done = command.output().unwrap();
    let message = String::from_utf8_lossy(&done.stderr);
    assert!(
        !done.status.success() && message.contains(words),
        "{message}"
    );
}

pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

fn spawn(dir: &TempDir, bucket: Option<&Prefix>, settings: &[(&str, &str)]) -> (Child, String) {
    let mut command = command("serve", dir, bucket, settings);
    command.stdout(Stdio::piped()).stderr(Stdio::null());
    let mut process = command.spawn().unwrap();
    let mut line = String::new();
    let mut output = BufReader::new(process.stdout.take().unwrap());
    output.read_line(&mut line).unwrap();
    let url = line.trim().strip_prefix("listening on ");
    (process, url.expect("the store starts").into())
}

impl Store {
    pub fn start() -> Self {
        Self::with(&[])
    }

    pub fn with(settings: &[(&str, &str)]) -> Self {
        let server = env::var(SERVER_VARIABLE).ok();
        Self::on(server.as_deref().map(Prefix::new), settings)
    }

    pub fn on(bucket: Option<Prefix>, settings: &[(&str, &str)]) -> Self {
        let dir = TempDir::new().unwrap();
        let (process, url) = spawn(&dir, bucket.as_ref(), settings);
        Self {
            url,
            process,
            dir,
            bucket,
        }
    }

    /// Sends SIGKILL, and starts again in the same folder.
    pub fn restart(&mut self, settings: &[(&str, &str)]) {
        self.kill();
        (self.process, self.url) = spawn(&self.dir, self.bucket.as_ref(), settings);
    }

    #[track_caller]
    pub fn assert_stops(&self, settings: &[(&str, &str)], words: &str) {
        assert_stops(&self.dir, self.bucket.as_ref(), settings, words);
    }

    #[track_caller]
    pub fn assert_cannot_reindex(&self, words: &str) {
        assert_fails(
            command("reindex", &self.dir, self.bucket.as_ref(), &[]),
            words,
        );
    }

    /// Stops the store, rebuilds its index and starts it. Returns what `reindex` printed.
    pub fn reindex(&mut self) -> String {
        self.kill();
        let done = command("reindex", &self.dir, self.bucket.as_ref(), &[])
            .output()
            .unwrap();
        assert!(done.status.success(), "{done:?}");
        self.restart(&[]);
        String::from_utf8(done.stdout).unwrap()
    }

    pub fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    pub fn send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<Answer, ureq::Error> {
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .timeout_global(Some(PATIENCE));
        let start = Request::builder()
            .method(method)
            .uri(format!("{}/v1{path}", self.url));
        let request = headers
            .iter()
            .fold(start, |request, &(name, value)| request.header(name, value));
        let response = config
            .build()
            .new_agent()
            .run(request.body(body).unwrap())?;
        let (head, mut body) = response.into_parts();
        Ok(Answer {
            status: head.status.as_u16(),
            headers: head.headers,
            body: body.with_config().limit(1 << 30).read_to_vec()?,
        })
    }

    /// Sends a request with the secret.
    pub fn try_call(&self, method: &str, path: &str, body: &[u8]) -> Result<Answer, ureq::Error> {
        let bearer = format!("Bearer {SECRET}");
        let headers = [
            ("authorization", &*bearer),
            ("content-type", "application/json"),
        ];
        self.send(method, path, &headers, body)
    }

    pub fn call(&self, method: &str, path: &str, body: &[u8]) -> Answer {
        self.try_call(method, path, body).unwrap()
    }

    pub fn get(&self, path: &str) -> Answer {
        self.call("GET", path, b"")
    }

    /// Sends a file, and returns the path of its upload.
    pub fn upload(&self, file: &[u8]) -> String {
        let upload = format!("/uploads/{}", Uuid::new_v4());
        let answer = self.call("PUT", &format!("{upload}?offset=0"), file);
        assert_eq!(answer.status, 200, "{}", answer.json());
        upload
    }

    pub fn start_import(&self, upload: &str, request: &Value) -> Answer {
        self.call(
            "POST",
            &format!("{upload}/import"),
            request.to_string().as_bytes(),
        )
    }

    /// Imports an upload, and returns its last status.
    pub fn finish(&self, upload: &str, request: &Value) -> Value {
        assert_eq!(self.start_import(upload, request).status, 200);
        wait_for("the import", || {
            Some(self.get(upload).json()).filter(|status| status["state"] != "importing")
        })
    }

    /// Takes a file through a whole import, as the control plane does.
    pub fn attempt(&self, file: &[u8], request: &Value) -> Value {
        let upload = self.upload(file);
        let status = self.finish(&upload, request);
        assert_eq!(self.call("DELETE", &upload, b"").status, 204);
        status
    }

    #[track_caller]
    pub fn import(&self, file: &[u8]) -> Value {
        let status = self.attempt(file, &json!({}));
        assert_eq!(status["state"], "done", "{status}");
        status["result"].clone()
    }

    /// Checks that a file is refused with this code and these words, and leaves nothing behind.
    #[track_caller]
    pub fn assert_refuses(&self, file: &[u8], code: &str, words: &str) {
        let packs = self.packs();
        let status = self.attempt(file, &json!({}));
        assert_eq!(status["error"]["code"], code, "{status}");
        let message = status["error"]["message"].as_str().unwrap();
        assert!(message.contains(words), "{message}");
        assert_eq!(self.packs(), packs);
        self.assert_tidy();
    }

    #[track_caller]
    pub fn assert_tidy(&self) {
        for folder in ["scratch", "landing", "uploads"] {
            assert_eq!(self.files(folder), [] as [PathBuf; 0]);
        }
    }

    /// Checks every byte of an imported disk.
    #[track_caller]
    pub fn assert_holds(&self, disk: &Value, bytes: &[u8]) {
        let answer = self.get(&path_of(disk));
        assert_eq!(answer.status, 200);
        assert!(answer.body == bytes, "the export differs: {disk}");
    }

    pub fn begin_collection(&self) -> String {
        let id = &self.call("POST", "/collections", b"").json()["id"];
        format!("/collections/{}", id.as_str().unwrap())
    }

    pub fn collect(&self, keep: &[&Value]) -> Answer {
        self.call("PUT", &self.begin_collection(), &roots(keep))
    }

    pub fn scrub(&self, trace: &[&Value]) -> Value {
        self.call("POST", "/scrub", &roots(trace)).ok();
        wait_for("the scrub", || {
            Some(self.get("/scrub").json()).filter(|report| report["state"] != "running")
        })
    }

    /// Their paths in the folder, or in the bucket.
    pub fn packs(&self) -> Vec<String> {
        let name = |path: &PathBuf| format!("packs/{}", path.file_name().unwrap().display());
        match &self.bucket {
            Some(bucket) => bucket.list("packs"),
            None => self.files("packs").iter().map(name).collect(),
        }
    }

    /// Damages the first pack that holds these bytes, at that place, and returns it.
    pub fn rot(&self, bytes: &[u8]) -> String {
        let mut packs = self.packs().into_iter().map(|pack| match &self.bucket {
            Some(bucket) => (bucket.get(&pack), pack),
            None => (fs::read(self.dir.path().join(&pack)).unwrap(), pack),
        });
        let found = packs.find(|(sound, _)| memchr::memmem::find(sound, bytes).is_some());
        let (sound, pack) = found.expect("a pack has these bytes");
        let rotten = patched(&sound, position(&sound, bytes), b"rot");
        match &self.bucket {
            Some(bucket) => bucket.try_put(&pack, &rotten).unwrap(),
            None => fs::write(self.dir.path().join(&pack), rotten).unwrap(),
        }
        pack
    }

    pub fn files(&self, folder: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.dir.path().join(folder)).unwrap();
        let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        paths
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.kill();
    }
}

pub fn path_of(disk: &Value) -> String {
    format!("/disks/{}", disk["root"].as_str().unwrap())
}

/// The body that runs a collection.
pub fn roots(keep: &[&Value]) -> Vec<u8> {
    let roots: Vec<_> = keep.iter().map(|disk| &disk["root"]).collect();
    json!({"roots": roots}).to_string().into()
}
