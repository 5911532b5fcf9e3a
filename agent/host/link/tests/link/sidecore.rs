//! One thread that serves several clients.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use falsework_link::layout::{REGION_BYTES, Word};
use falsework_link::{Link, Memory, Side, Sidecore};

const LONG: Duration = Duration::from_secs(60);

fn echo(mut links: Vec<Link>, mut sidecore: Sidecore, is_over: &AtomicBool) -> Vec<Link> {
    let mut buffer = Vec::new();
    links.iter().for_each(|link| sidecore.attend(link).unwrap());
    while !is_over.load(Relaxed) {
        for link in &mut links {
            link.look();
            if let Some((number, payload)) = link.receive::<u32>(&mut buffer) {
                link.send(&number, payload);
            }
        }
        sidecore.wait(&mut Vec::from_iter(&mut links), LONG);
    }
    links
}

fn ask(mut link: Link) {
    let (mut sidecore, mut buffer) = (Sidecore::new().unwrap(), Vec::new());
    sidecore.attend(&link).unwrap();
    for number in 0..200u32 {
        let (payload, mut is_sent) = (vec![number as u8; number as usize * 1000], false);
        loop {
            link.look();
            is_sent = is_sent || link.send(&number, &payload);
            if let Some(answer) = link.receive(&mut buffer) {
                break assert_eq!(answer, (number, &payload[..]));
            }
            sidecore.wait(&mut [&mut link], LONG);
        }
    }
}

#[test]
fn a_client_that_scribbles_disturbs_no_other() {
    let (mut clients, services): (Vec<_>, _) = (0..3).map(|_| Link::pair().unwrap()).unzip();
    let (sidecore, is_over) = (Sidecore::new().unwrap(), AtomicBool::new(false));
    let (mut broken, waker) = (clients.remove(0), sidecore.waker());
    let services = thread::scope(|scope| {
        let service = scope.spawn(|| echo(services, sidecore, &is_over));
        let asking = Vec::from_iter(clients.into_iter().map(|link| scope.spawn(|| ask(link))));
        let (mut random, region) = (fastrand::Rng::with_seed(1), broken.region().clone());
        while !asking.iter().all(|it| it.is_finished()) {
            broken.look();
            region.store(Side::Client.word(Word::Written), random.u64(..1 << 21));
            region.store(random.usize(..REGION_BYTES / 8) * 8, random.u64(..));
            thread::yield_now();
        }
        is_over.store(true, Relaxed);
        waker.wake();
        service.join().unwrap()
    });
    assert!(
        services[1..]
            .iter()
            .all(|link| link.is_up() && link.fault_within(LONG).is_none())
    );
}

#[test]
fn it_sleeps_while_its_clients_are_idle_and_not_once_one_has_spoken() {
    let ((mut client, mut service), mut sidecore) =
        (Link::pair().unwrap(), Sidecore::new().unwrap());
    let _ = (client.look(), service.look(), client.look());
    sidecore.wait(&mut [&mut service], Duration::from_millis(1));
    assert_eq!(sidecore.sleeps(), 1);
    assert!(client.send(&1, &[]));
    sidecore.wait(&mut [&mut service], LONG);
    assert_eq!(sidecore.sleeps(), 1);
}
