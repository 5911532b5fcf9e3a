//! Reads and writes that run on a buffer of the VMM's.

use falsework_vmm_cipher::Xts;
use falsework_vmm_disk::{Bounce, Event, Lens};

use crate::model::{
    driver::boot,
    operation::{Operation, Style, pattern},
};

#[test]
fn the_drive_gets_ciphertext_and_the_guest_plaintext_in_every_style() {
    let lens = Lens::keyed(Xts::new(&std::array::from_fn(|at| at as u8), 512));
    let mut sealed = pattern(5);
    lens.seal(3 * 512, &mut sealed);
    for (style, seed) in Style::ALL.into_iter().cycle().zip(0..24) {
        let (mut machine, mut driver) = boot(seed);
        for operation in [
            Operation::write(style, 3, pattern(5)),
            Operation::read(style, 3..8),
        ] {
            driver.issue(&mut machine, &operation);
            let (tag, _) = machine.issued();
            machine.ahci.pass_through(tag, lens.clone());

            // The guest takes its data as soon as the controller says that it is there.
            let ended = (0..2000).find_map(|_| {
                machine.step();
                driver.serve(&mut machine).pop()
            });

            assert_eq!(ended.unwrap().1, Some(pattern(5)));
            assert_eq!(machine.events(), [Event::Finished(tag, Ok(()))]);
            assert_eq!(machine.hba().drive.sectors(3..8).unwrap(), sealed);
        }
        assert!(machine.hba().offences.is_empty());
    }
}
