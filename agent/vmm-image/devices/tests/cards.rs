//! The virtio-net driver over a model of the device (VIRTIO 1.2), and VLAN tags over that.

#[allow(dead_code)]
#[path = "model/memory.rs"]
mod memory;

use std::{cell::RefCell, collections::VecDeque, rc::Rc, time::Duration};

use falsework_aoe_wire::Link;
use falsework_vmm_devices::{
    Card, Narrow, Platform, Tagged,
    virtio_net::{VirtioNet, Windows},
};
use fastrand::Rng;
use memory::{Memory, Pages, number};

const COMMON: usize = 0x100;
const NOTIFY: usize = 0x3000;

#[derive(Default)]
struct Queue {
    size: u64,
    areas: [u64; 3],
    is_enabled: bool,
    /// How many buffers it has been told of, and how many it has used.
    told: u16,
    used: u16,
}

/// Looks at a queue only when it is notified, as a real one may.
struct Device {
    memory: Memory,
    status: u8,
    select: usize,
    half: usize,
    features: [u32; 2],
    queues: [Queue; 2],
    sent: Vec<Vec<u8>>,
}

impl Device {
    fn load(&mut self, address: u64, bytes: usize) -> u64 {
        number(&self.memory.read(address, bytes))
    }

    /// Takes the next buffer, and puts `data` in it if there is any.
    fn use_buffer(&mut self, queue: usize, data: Option<&[u8]>) -> Option<Vec<u8>> {
        let Queue {
            size,
            areas: [descriptors, available, used_ring],
            told,
            used,
            ..
        } = self.queues[queue];
        if told == used {
            return None;
        }
        let place = u64::from(used) % size;
        let id = self.load(available + 4 + 2 * place, 2);
        let [address, length, flags] = [(0, 8), (8, 4), (12, 2)]
            .map(|(at, bytes)| self.load(descriptors + 16 * id + at, bytes));
        assert_eq!(flags, if data.is_some() { 2 } else { 0 });
        let data = data.unwrap_or_default();
        assert!(data.len() as u64 <= length);
        self.memory.write(address, data);
        let element = (data.len() as u64) << 32 | id;
        self.memory
            .write(used_ring + 4 + 8 * place, &element.to_le_bytes());
        self.queues[queue].used = used.wrapping_add(1);
        self.memory
            .write(used_ring + 2, &used.wrapping_add(1).to_le_bytes());
        Some(self.memory.read(address, length as usize))
    }

    fn deliver(&mut self, frame: &[u8]) -> bool {
        self.use_buffer(0, Some(&[&[0xff; 12], frame].concat()))
            .is_some()
    }

    fn transmit(&mut self) {
        while let Some(buffer) = self.use_buffer(1, None) {
            assert_eq!(buffer[..12], [0; 12]);
            self.sent.push(buffer[12..].to_vec());
        }
    }
}

#[derive(Clone)]
struct Board(Rc<RefCell<Device>>);

impl Platform for Board {
    type Dma = Pages;

    fn read(&self, register: usize) -> u32 {
        assert_eq!(register, COMMON + 0x04);
        !0
    }

    fn write(&self, register: usize, value: u32) {
        let device = &mut *self.0.borrow_mut();
        let queue = &mut device.queues[device.select];
        match register - COMMON {
            0x00 => {}
            0x08 => device.half = value as usize,
            0x0c if device.status == 3 => device.features[device.half] = value,
            at @ 0x20..0x38 if !queue.is_enabled => {
                queue.areas[(at - 0x20) / 8] |= u64::from(value) << (at % 8 * 8)
            }
            at => panic!("{at:#x} takes no such write now"),
        }
    }

    fn allocate(&self, length: usize) -> Pages {
        Pages::new(length.next_multiple_of(4096))
    }

    fn address_of(&self, _: &[u8]) -> u64 {
        unreachable!("a card has its own buffers")
    }

    fn is_guest_memory(&self, _: u64, _: usize) -> bool {
        unreachable!("a card has no guest")
    }

    fn read_guest(&self, _: u64, _: &mut [u8]) {
        unreachable!("a card has no guest")
    }

    fn write_guest(&self, _: u64, _: &[u8]) {
        unreachable!("a card has no guest")
    }

    fn now(&self) -> Duration {
        Duration::ZERO
    }
}

impl Narrow for Board {
    fn read_8(&self, register: usize) -> u8 {
        assert_eq!(register, COMMON + 0x14);
        self.0.borrow().status
    }

    fn read_16(&self, register: usize) -> u16 {
        match register - COMMON {
            0x18 => 1024,
            0x1e => self.0.borrow().select as u16,
            at => panic!("{at:#x} takes no such read"),
        }
    }

    fn write_8(&self, register: usize, value: u8) {
        assert_eq!(register, COMMON + 0x14);
        self.0.borrow_mut().status = value;
    }

    fn write_16(&self, register: usize, value: u16) {
        let (device, index) = (&mut *self.0.borrow_mut(), usize::from(value));
        match register - COMMON {
            0x16 => device.select = index,
            0x18 => device.queues[device.select].size = value.into(),
            0x1c => device.queues[device.select].is_enabled = true,
            _ => {
                assert_eq!((register, device.status), (NOTIFY + 4 * index, 15));
                let available = device.queues[index].areas[1];
                assert_eq!(device.load(available, 2), 1, "it would interrupt");
                device.queues[index].told = device.load(available + 2, 2) as u16;
            }
        }
    }
}

fn windows(notify_bar: u32) -> Option<Windows> {
    let space = [
        [0x0000_0011, 0, 0, 0, 0],
        [0x0200_0009, notify_bar, NOTIFY as u32, 0x1000, 4],
        [0x0100_0009, 4, COMMON as u32, 0x38, 0],
    ];
    Windows::find(&[0, 20, 40], |at| space.as_flattened()[at as usize / 4])
}

fn start() -> (Rc<RefCell<Device>>, VirtioNet<Board>) {
    let device = Rc::new(RefCell::new(Device {
        memory: Memory::new(),
        status: 15,
        select: 0,
        half: 0,
        features: [0; 2],
        queues: Default::default(),
        sent: Vec::new(),
    }));
    let card = VirtioNet::start(Board(device.clone()), windows(4).unwrap(), [2; 6]);
    (device, card.unwrap())
}

#[test]
fn the_registers_must_be_in_one_bar() {
    assert_eq!(windows(4).map(|it| (it.bar, it.end)), Some((4, 0x4000)));
    assert_eq!(windows(2), None);
    assert_eq!(Windows::find(&[], |_| 0), None);
}

#[test]
fn frames_pass_whole_and_in_order_until_the_indexes_have_wrapped() {
    let ((device, mut card), mut rng) = (start(), Rng::with_seed(0));
    assert_eq!(device.borrow().features, [0, 0x13]);
    let (mut inward, mut outward, mut count) = (VecDeque::new(), Vec::new(), 0u32);
    while count < 200_000 {
        let mut frame = || {
            count += 1;
            let words = if count.is_multiple_of(1000) { 2253 } else { 15 };
            count.to_le_bytes().repeat(words)
        };
        for _ in 0..rng.usize(..=card.receive_slots() - inward.len()) {
            inward.push_back(frame());
            assert!(device.borrow_mut().deliver(inward.back().unwrap()));
        }
        for _ in 0..rng.usize(..=inward.len()) {
            assert_eq!(card.receive().unwrap(), inward.pop_front().unwrap());
        }
        outward.extend((0..100).map(|_| frame()).filter(|frame| card.send(frame)));
        device.borrow_mut().transmit();
        assert_eq!(outward.len(), 64);
        assert_eq!(
            std::mem::take(&mut device.borrow_mut().sent),
            std::mem::take(&mut outward)
        );
    }
    assert!(!card.send(&[0; 10_000]));
    assert_eq!((card.stop(), device.borrow().status), (Ok(()), 0));
}

#[test]
fn a_port_on_a_vlan_tags_what_it_sends_and_hears_that_vlan_alone() {
    let (device, card) = start();
    let mut port = Tagged::new(Box::new(card), Some(70));
    let frame = |tag: &[u8]| [&[1; 12], tag, b"\x88\xa2 data"].concat();

    assert!(port.send(&frame(&[])));
    device.borrow_mut().transmit();
    assert_eq!(device.borrow().sent, [frame(&[0x81, 0, 0, 70])]);

    for (arriving, heard) in [
        (frame(&[0x81, 0, 0xa0, 70]), frame(&[])),
        (frame(&[0x81, 0, 1, 70]), vec![]),
        (frame(&[]), vec![]),
        (vec![1; 13], vec![]),
    ] {
        device.borrow_mut().deliver(&arriving);
        assert_eq!(port.receive().unwrap(), heard);
    }
    assert_eq!((port.mtu(), port.receive()), (8996, None));
}
