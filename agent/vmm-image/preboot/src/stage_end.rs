//! What follows the attempt to tell the TPM that the pre-boot stage has ended.

/// What the VMM does next.
#[derive(Debug, PartialEq, Eq)]
pub enum Sequel {
    /// It goes on.
    Boot,
    /// It says that the TPM took no note, and goes on.
    Warn,
    /// It says so and stops, since the guest could earn the key with a quote of its own.
    Halt,
}

/// A boot that holds a key has had a TPM, whatever firmware says of it now.
pub fn sequel(was_extended: bool, finds_tpm: bool, holds_key: bool) -> Sequel {
    match (was_extended, holds_key, finds_tpm) {
        (true, ..) | (false, false, false) => Sequel::Boot,
        (false, false, true) => Sequel::Warn,
        (false, true, _) => Sequel::Halt,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_kept_from_a_guest_even_if_the_tpm_seems_to_have_gone() {
        for finds_tpm in [false, true] {
            assert_eq!(sequel(false, finds_tpm, true), Sequel::Halt);
            assert_eq!(sequel(true, finds_tpm, true), Sequel::Boot);
        }
    }

    #[test]
    fn a_boot_with_no_key_needs_no_tpm() {
        assert_eq!(sequel(false, false, false), Sequel::Boot);
        assert_eq!(sequel(false, true, false), Sequel::Warn);
    }
}
