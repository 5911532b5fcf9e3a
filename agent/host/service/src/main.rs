//! Process 1 of a service VM. `docs/link.md` explains it.
//!
//! One thread is the sidecore, and serves every client. Another answers the keeper, and does what is
//! slow: it waits for new devices, and sets up networks. If this process ends, so does the VM, and
//! its keeper starts another.

mod files;
mod keeper;
mod network;
mod seating;
mod system;

use std::sync::mpsc;
use std::time::Duration;
use std::{io, panic, process, thread};

use falsework_link::wire::control::{Brief, Seat, Status};
use falsework_link::{Link, Sidecore};

use self::keeper::Keeper;
use self::network::NetworkService;

/// A kind of service, as the sidecore sees it.
trait Service {
    /// What a new client needs beside its link.
    type Room: Send + 'static;

    /// Serves these seats and no others. One that is new comes with its link.
    fn follow(&mut self, sidecore: &Sidecore, seats: Seats<Self::Room>) -> io::Result<()>;
    /// Gives each client a bounded amount of work. Returns how long the sidecore may then wait.
    fn turn(&mut self, sidecore: &Sidecore, tokens: &[u64]) -> Duration;
    fn links(&mut self) -> Vec<&mut Link>;
    fn status(&mut self) -> Status;
}

type Seats<Room> = Vec<(Seat, Option<(Link, Room)>)>;

/// The slow part of a kind of service.
trait Usher: Send + 'static {
    type Room: Send + 'static;

    /// Takes in what is not about one seat. Seats that the brief lacks have gone.
    fn follow(&mut self, brief: &Brief) -> io::Result<()>;
    /// Waits so long for the seat's devices. After a failure it may be called again.
    fn prepare(&mut self, seat: &Seat, patience: Duration) -> io::Result<Self::Room>;
}

fn main() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::exit(1);
    }));
    if process::id() != 1 {
        fail(io::Error::other(
            "it runs only as process 1 of a service VM",
        ));
    }
    run().unwrap_or_else(|error| fail(error));
}

/// The keeper reports the last such line.
fn fail(error: io::Error) -> ! {
    eprintln!("falsework-service: {error}");
    system::flush_console();
    process::exit(1)
}

fn run() -> io::Result<()> {
    system::start()?;
    let (mut keeper, sidecore) = (Keeper::connect()?, Sidecore::new()?);
    let brief = keeper.next_brief()?;
    match &brief.upstream {
        Some(upstream) => {
            let service = files::start(upstream, sidecore.waker())?;
            serve(service, files::Usher, keeper, brief, sidecore)
        }
        None => serve(
            NetworkService::default(),
            network::Usher::start()?,
            keeper,
            brief,
            sidecore,
        ),
    }
}

fn serve<S: Service>(
    mut service: S,
    usher: impl Usher<Room = S::Room>,
    keeper: Keeper,
    first: Brief,
    mut sidecore: Sidecore,
) -> io::Result<()> {
    let ((asking, asked), (statuses, answers)) = (mpsc::channel(), mpsc::channel());
    let waker = sidecore.waker();
    let ask = move |seats: Option<Seats<S::Room>>| {
        asking.send(seats).expect("the sidecore never ends");
        waker.wake();
        answers.recv().expect("the sidecore never ends")
    };
    thread::spawn(move || {
        keeper
            .obey(first, usher, ask)
            .unwrap_or_else(|error| fail(error))
    });
    let mut tokens = Vec::new();
    loop {
        if let Ok(seats) = asked.try_recv() {
            if let Some(seats) = seats {
                for (link, _) in seats.iter().filter_map(|(_, new)| new.as_ref()) {
                    sidecore.attend(link)?;
                }
                service.follow(&sidecore, seats)?;
            }
            // So the keeper's check of health is a check of this thread.
            let _ = statuses.send(service.status());
        }
        let patience = service.turn(&sidecore, &tokens);
        tokens = sidecore.wait(&mut service.links(), patience);
    }
}
