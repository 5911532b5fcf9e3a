//! Finds the partitions of a disk that hold ext2, ext3 or ext4, and says what the others hold.

use std::cell::RefCell;
use std::ops::Range;

use super::{Gap, Obstacle};
use crate::disk::Disk;
use crate::error::Result;
use crate::import::file_systems::{self, EXT};
use crate::import::partitions::{Medium, Scheme, Table};
use crate::import::source::Fields;

/// A GPT may list 4,096, and each costs a process.
const MAX_PARTITIONS: usize = 128;

/// A partition, numbered as Linux does. A disk without a table is partition 0.
#[derive(Clone, Copy)]
pub struct Volume {
    pub number: u32,
    pub offset: u64,
    pub length: u64,
}

#[derive(Default)]
pub struct Volumes {
    pub readable: Vec<Volume>,
    pub unread: Vec<Gap>,
}

struct StoredDisk<'a>(RefCell<&'a mut Disk>);

impl Medium for StoredDisk<'_> {
    fn size(&self) -> u64 {
        self.0.borrow().root.size_bytes
    }

    fn peek(&self, offset: u64, length: u64) -> Result<Fields> {
        let within = offset.min(self.size())..offset.saturating_add(length).min(self.size());
        self.0.borrow_mut().read(within).map(Fields)
    }
}

impl Volumes {
    pub fn of(disk: &mut Disk) -> Result<Self> {
        let disk = StoredDisk(RefCell::new(disk));
        let table = Table::read(&disk)?;
        let mut volumes = Self::default();
        if table.is_damaged {
            volumes.miss_the_rest("both copies of the disk's GPT are damaged".into());
        } else if table.scheme == Scheme::None {
            volumes.add(&disk, 0, 0..disk.size())?;
        }
        let partitions = table.with_logical(&disk, MAX_PARTITIONS + 1)?;
        if partitions.len() > MAX_PARTITIONS {
            volumes.miss_the_rest(format!("only {MAX_PARTITIONS} partitions are read"));
        }
        for partition in partitions.into_iter().take(MAX_PARTITIONS) {
            volumes.add(&disk, partition.number, partition.bytes)?;
        }
        Ok(volumes)
    }

    pub fn get(&self, number: u32) -> Option<Volume> {
        let mut volumes = self.readable.iter().copied();
        volumes.find(|volume| volume.number == number)
    }

    /// Whether the disk may have such a partition, though it cannot be read.
    pub fn may_hide(&self, number: u32) -> bool {
        let covers = |gap: &Gap| gap.partition.is_none_or(|hidden| hidden == number);
        self.get(number).is_none() && self.unread.iter().any(covers)
    }

    /// The partition that was asked for, or else the largest, which is most likely the root.
    pub fn choose(&self, number: Option<u32>) -> Result<Volume, Obstacle> {
        let largest = || self.readable.iter().rev().max_by_key(|each| each.length);
        let found = number.map_or_else(|| largest().copied(), |number| self.get(number));
        found.ok_or_else(|| {
            let mut message = match number {
                Some(number) => format!("the disk has no partition {number} with {EXT}"),
                None => format!("the disk has no partition with {EXT}"),
            };
            for gap in &self.unread {
                message += &match gap.partition {
                    Some(other) if number.is_some_and(|number| number != other) => continue,
                    Some(other) => format!("; partition {other}: {}", gap.reason),
                    None => format!("; {}", gap.reason),
                };
            }
            Obstacle::NoFileSystem(message)
        })
    }

    fn add(&mut self, disk: &StoredDisk, number: u32, bytes: Range<u64>) -> Result<()> {
        let reason = if bytes.is_empty() || bytes.end > disk.size() {
            "it lies outside the disk".into()
        } else {
            let (offset, length) = (bytes.start, bytes.end - bytes.start);
            let head = disk.peek(offset, length.min(file_systems::HEAD_BYTES))?;
            match file_systems::name_of(&head) {
                Some(EXT) => {
                    self.readable.push(Volume {
                        number,
                        offset,
                        length,
                    });
                    return Ok(());
                }
                Some(other) => format!("it holds {other}"),
                None => "it holds no file system that the store knows".into(),
            }
        };
        self.unread.push(Gap::at(number, None, reason));
        Ok(())
    }

    fn miss_the_rest(&mut self, reason: String) {
        self.unread.push(Gap {
            partition: None,
            path: None,
            reason,
        });
    }
}
