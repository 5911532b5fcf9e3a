//! Noise NK: the client knows the server's key, and proves itself with the token in its hello.

use alloc::{boxed::Box, vec::Vec};

use blake2::{Blake2s256, Digest};
use snow::{
    Builder, HandshakeState,
    params::{CipherChoice, DHChoice, HashChoice},
    resolvers::{CryptoResolver, DefaultResolver},
    types::{Cipher, Dh, Hash, Random},
};

use crate::{
    Mac,
    channel::Channel,
    envelope::{Envelope, Kind, Route, VERSION},
    frame::BROADCAST,
    reader::Reader,
};

const PATTERN: &str = "Noise_NK_25519_ChaChaPoly_BLAKE2s";
/// An ephemeral key before the payload, and a tag after it.
const NOISE_BYTES: usize = 32 + 16;
const HELLO_BYTES: usize = NOISE_BYTES + 32 + size_of::<Boot>();
const WELCOME_BYTES: usize = NOISE_BYTES + size_of::<Mac>();

/// A secret that names one run of a client, so that its new session may replace its old one.
pub type Boot = [u8; 16];

/// What a client knows.
pub struct Credentials {
    pub server_key: [u8; 32],
    pub token: [u8; 32],
    pub seed: [u8; 32],
}

impl Credentials {
    /// The token is mixed in, so that a weak seed gives nothing to those who lack it.
    fn derive<const N: usize>(&self, purpose: &str, attempt: u64) -> [u8; N] {
        let digest = Blake2s256::new()
            .chain_update(self.seed)
            .chain_update(self.token)
            .chain_update(attempt.to_be_bytes())
            .chain_update(purpose)
            .finalize();
        core::array::from_fn(|index| digest[index])
    }
}

/// A client's handshake, waiting for its welcome.
pub struct Greeting {
    noise: HandshakeState,
    route: Route,
    /// The frame to broadcast until then.
    pub hello: Vec<u8>,
}

impl Greeting {
    /// `None` if the server's key is one that X25519 refuses.
    pub fn new(credentials: &Credentials, mac: Mac, attempt: u64) -> Option<Self> {
        let session = u32::from_be_bytes(credentials.derive("session", attempt));
        let route = Route {
            from: mac,
            to: BROADCAST,
            from_server: false,
            session,
        };
        let prologue = prologue(route);
        let mut noise = builder(credentials.derive("ephemeral", attempt), &prologue)?
            .remote_public_key(&credentials.server_key)
            .and_then(Builder::build_initiator)
            .ok()?;
        let boot: Boot = credentials.derive("boot", 0);
        let mut body = [0; HELLO_BYTES];
        noise
            .write_message(&[&credentials.token[..], &boot].concat(), &mut body)
            .ok()?;
        Some(Self {
            noise,
            route,
            hello: route.frame(Kind::Hello, &body),
        })
    }

    /// The session, if the frame is the server's answer to this hello.
    pub fn finish(&mut self, envelope: &Envelope, frame: &[u8]) -> Option<Channel> {
        if envelope.route.session != self.route.session || envelope.body_bytes != WELCOME_BYTES {
            return None;
        }
        // The frame's own source is not authenticated.
        let mut server = Mac::default();
        self.noise
            .read_message(envelope.body(frame), &mut server)
            .ok()?;
        let (sending, receiving) = self.noise.dangerously_get_raw_split();
        Some(Channel::new(
            Route {
                to: server,
                ..self.route
            },
            sending,
            receiving,
        ))
    }
}

/// The server's X25519 secret key.
#[derive(Clone)]
pub struct ServerKey([u8; 32]);

impl ServerKey {
    /// Any 32 random bytes are a key.
    pub fn new(secret: [u8; 32]) -> Self {
        Self(secret)
    }

    /// The key that clients are given.
    pub fn public(&self) -> [u8; 32] {
        let mut pair = DefaultResolver
            .resolve_dh(&DHChoice::Curve25519)
            .expect("it is built in");
        pair.set(&self.0);
        pair.pubkey()
            .try_into()
            .expect("an X25519 key has 32 bytes")
    }

    /// Decrypts a hello, at the cost of two X25519 operations; any other frame costs nothing.
    /// `seed` must be secret, and new at each call.
    pub fn open_hello(&self, frame: &[u8], seed: [u8; 32]) -> Option<Hello> {
        let envelope = parse_hello(frame)?;
        let prologue = prologue(envelope.route);
        let mut noise = builder(seed, &prologue)?
            .local_private_key(&self.0)
            .and_then(Builder::build_responder)
            .ok()?;
        let mut payload = [0; HELLO_BYTES - NOISE_BYTES];
        noise
            .read_message(envelope.body(frame), &mut payload)
            .ok()?;
        let mut payload = Reader(&payload);
        Some(Hello {
            token: payload.array()?,
            boot: payload.array()?,
            ephemeral: Reader(envelope.body(frame)).array()?,
            route: envelope.route,
            noise,
        })
    }
}

/// The envelope of a frame that has the shape of a hello.
pub fn parse_hello(frame: &[u8]) -> Option<Envelope> {
    Envelope::parse(frame).filter(|envelope| {
        envelope.kind == Kind::Hello
            && !envelope.route.from_server
            && envelope.body_bytes == HELLO_BYTES
    })
}

/// A decrypted hello. It may be a replay, so it proves nothing about the present.
pub struct Hello {
    token: [u8; 32],
    pub(crate) boot: Boot,
    pub(crate) ephemeral: [u8; 32],
    route: Route,
    noise: HandshakeState,
}

impl Hello {
    /// The token, which names an export.
    pub fn token(&self) -> &[u8; 32] {
        &self.token
    }

    /// The address that the hello is bound to.
    pub fn mac(&self) -> Mac {
        self.route.from
    }

    /// The new session, and the welcome frame that gives the client its keys.
    pub(crate) fn accept(mut self, server: Mac) -> Option<(Channel, Vec<u8>)> {
        let mut body = [0; WELCOME_BYTES];
        self.noise.write_message(&server, &mut body).ok()?;
        let (receiving, sending) = self.noise.dangerously_get_raw_split();
        let route = Route {
            from: server,
            ..self.route.reversed()
        };
        Some((
            Channel::new(route, sending, receiving),
            route.frame(Kind::Welcome, &body),
        ))
    }
}

/// Binds the handshake to the version, the node's address and the session's label.
fn prologue(hello: Route) -> Vec<u8> {
    [
        b"falsework-aoe".as_slice(),
        &[VERSION],
        &hello.from,
        &hello.session.to_be_bytes(),
    ]
    .concat()
}

fn builder(ephemeral: [u8; 32], prologue: &[u8]) -> Option<Builder<'_>> {
    Builder::with_resolver(PATTERN.parse().ok()?, Box::new(Seeded(ephemeral)))
        .prologue(prologue)
        .ok()
}

/// Snow's own algorithms, with the one random value of a handshake given by the caller.
struct Seeded([u8; 32]);

impl Random for Seeded {
    fn try_fill_bytes(&mut self, destination: &mut [u8]) -> Result<(), snow::Error> {
        *<&mut [u8; 32]>::try_from(destination).map_err(|_| snow::Error::Rng)? = self.0;
        Ok(())
    }
}

impl CryptoResolver for Seeded {
    fn resolve_rng(&self) -> Option<Box<dyn Random>> {
        Some(Box::new(Self(self.0)))
    }

    fn resolve_dh(&self, choice: &DHChoice) -> Option<Box<dyn Dh>> {
        DefaultResolver.resolve_dh(choice)
    }

    fn resolve_hash(&self, choice: &HashChoice) -> Option<Box<dyn Hash>> {
        DefaultResolver.resolve_hash(choice)
    }

    fn resolve_cipher(&self, choice: &CipherChoice) -> Option<Box<dyn Cipher>> {
        DefaultResolver.resolve_cipher(choice)
    }
}
