//! A drive that cannot erase itself.

use std::time::Duration;

use falsework_orders::EraseMethod;
use falsework_vmm_preboot::erase::EraseError;

use crate::medium::{Drive, Log, Medium, erase};

impl Drive for Medium {
    fn medium(&mut self) -> &mut Medium {
        self
    }

    fn erase_itself(&mut self, _: &mut dyn FnMut(Duration)) -> Option<EraseMethod> {
        None
    }
}

#[test]
fn a_disk_of_any_shape_is_overwritten_to_its_last_byte() {
    for (sectors, sector_size) in [
        (0, 512),
        (1, 512),
        (255, 512),
        (8193, 512),
        (2049, 4096),
        (9000, 520),
    ] {
        let (mut disk, mut log) = (Medium::new(sectors, sector_size), Log::default());
        assert_eq!(erase(&mut disk, &mut log), Ok(EraseMethod::Overwrite));
        assert!(log.progress.is_sorted());
        assert_eq!(log.progress.pop().unwrap_or(0), disk.data.len() as u64);
    }
}

#[test]
fn a_write_that_fails_is_named() {
    let mut disk = Medium::new(3000, 4096);
    disk.bad_byte = Some(5 << 20);
    assert_eq!(
        erase(&mut disk, &mut Log::default()),
        Err(EraseError::Io(4 << 20))
    );
}

#[test]
fn a_disk_that_drops_writes_is_found_out() {
    let mut disk = Medium::new(1000, 512);
    disk.drops_writes = true;
    assert_eq!(
        erase(&mut disk, &mut Log::default()),
        Err(EraseError::DataRemains(0))
    );
}
