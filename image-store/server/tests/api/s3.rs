//! A real S3 server, SeaweedFS, on loopback; and a way into its bucket behind a store's back.

use std::fs::{self, File};
use std::iter::repeat_with;
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use rusty_s3::actions::ListObjectsV2;
use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};
use serde_json::json;
use tempfile::TempDir;
use ureq::Agent;

use crate::samples::made_by;
use crate::store::wait_for;

/// If it is set to a server's address, each store of the tests keeps its packs there.
pub const SERVER_VARIABLE: &str = "FALSEWORK_TEST_S3";
const BUCKET: &str = "tests";
const KEY_ID: &str = "the-tests";
const SECRET_KEY: &str = "the-secret-of-the-tests";
const HOUR: Duration = Duration::from_secs(3600);

pub struct Server {
    pub url: String,
    pub tls_url: String,
    pub certificate: String,
    process: Child,
    _dir: TempDir,
}

impl Server {
    pub fn start() -> Self {
        let weed = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../build/tools/weed");
        assert!(weed.exists(), "run terraform/scripts/find-tools weed");
        let dir = TempDir::new().unwrap();
        let credentials = [json!({"accessKey": KEY_ID, "secretKey": SECRET_KEY})];
        let identity = json!({"name": "tests", "credentials": credentials, "actions": ["Admin"]});
        let identities = json!({"identities": [identity]}).to_string();
        fs::write(dir.path().join("s3.json"), identities).unwrap();
        let script = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
            -subj /CN=s3 -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE \
            -keyout key -out certificate; cat certificate key >out";
        let certificate = dir.path().join("tls.pem");
        fs::write(&certificate, made_by(script, b"")).unwrap();

        let services = ["s3", "filer", "master", "volume"].into_iter();
        let options = services.flat_map(|it| [format!("{it}.port"), format!("{it}.port.grpc")]);
        let options = Vec::from_iter(options.chain(["s3.port.https".into()]));
        let ports = free_ports(options.len());
        let log = File::create(dir.path().join("log")).unwrap();
        let process = Command::new("setpriv")
            .args(["--pdeathsig", "KILL"])
            .arg(weed)
            .args(["-logtostderr", "server", "-ip=127.0.0.1", "-dir=.", "-s3"])
            .args(["-master.peers=none", "-master.telemetry=false"])
            .args(["-master.volumeSizeLimitMB=1024", "-volume.max=100"])
            .args(["-s3.config=s3.json", "-s3.port.iceberg=0"])
            .args(["-s3.cert.file=tls.pem", "-s3.key.file=tls.pem"])
            .args(["-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"])
            .args((options.iter().zip(&ports)).map(|(option, port)| format!("-{option}={port}")))
            .current_dir(&dir)
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap();
        let mut server = Self {
            url: format!("http://127.0.0.1:{}", ports[0]),
            tls_url: format!("https://127.0.0.1:{}", ports[ports.len() - 1]),
            certificate: certificate.display().to_string(),
            process,
            _dir: dir,
        };
        let probe = Prefix::new(&server.url);
        wait_for("the S3 server", || {
            let log = || fs::read_to_string(server._dir.path().join("log")).unwrap();
            assert!(server.process.try_wait().unwrap().is_none(), "{}", log());
            let create = probe.bucket.create_bucket(&probe.credentials).sign(HOUR);
            let _ = probe.agent.put(create.as_str()).send_empty();
            probe.try_put("probe", b"ready").ok()
        });
        server
    }

    pub fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Below the range that the kernel picks from, where another test could take one meanwhile.
fn free_ports(count: usize) -> Vec<u16> {
    // A server binds its ports only later, so no two of them may be offered the same one.
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| fastrand::u16(10_000..30_000).into());
    let ports = repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed));
    let free = ports.filter(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok());
    free.take(count).collect()
}

/// One store's part of the bucket.
#[derive(Clone)]
pub struct Prefix {
    server: String,
    name: String,
    bucket: Bucket,
    credentials: Credentials,
    agent: Agent,
}

impl Prefix {
    pub fn new(server: &str) -> Self {
        let bucket = Bucket::new(server.parse().unwrap(), UrlStyle::Path, BUCKET, "us-east-1");
        Self {
            server: server.into(),
            name: uuid::Uuid::new_v4().to_string(),
            bucket: bucket.unwrap(),
            credentials: Credentials::new(KEY_ID, SECRET_KEY),
            agent: Agent::config_builder().proxy(None).build().new_agent(),
        }
    }

    pub fn url_at(&self, server: &str) -> String {
        format!("{server}/{BUCKET}/{}", self.name)
    }

    pub fn settings(&self) -> [(&str, String); 3] {
        [
            ("FALSEWORK_STORE_S3_URL", self.url_at(&self.server)),
            ("FALSEWORK_STORE_S3_KEY_ID", KEY_ID.into()),
            ("FALSEWORK_STORE_S3_SECRET_KEY", SECRET_KEY.into()),
        ]
    }

    /// The first thousand keys in a folder.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let mut action = self.bucket.list_objects_v2(Some(&self.credentials));
        action.with_prefix(format!("{}/{folder}/", self.name));
        let page = self.fetch(action.sign(HOUR).as_str());
        let page = ListObjectsV2::parse_response(str::from_utf8(&page).unwrap()).unwrap();
        let keys = page.contents.iter();
        keys.map(|it| it.key[self.name.len() + 1..].into())
            .collect()
    }

    pub fn get(&self, key: &str) -> Vec<u8> {
        let key = format!("{}/{key}", self.name);
        let action = self.bucket.get_object(Some(&self.credentials), &key);
        self.fetch(action.sign(HOUR).as_str())
    }

    pub fn try_put(&self, key: &str, bytes: &[u8]) -> Result<(), ureq::Error> {
        let key = format!("{}/{key}", self.name);
        let action = self.bucket.put_object(Some(&self.credentials), &key);
        (self.agent.put(action.sign(HOUR).as_str()).send(bytes)).map(drop)
    }

    fn fetch(&self, url: &str) -> Vec<u8> {
        let mut answer = self.agent.get(url).call().unwrap();
        answer.body_mut().read_to_vec().unwrap()
    }
}
