use falsework_vmm_preboot::loaders::{DEFAULT, Loader, Partition, candidates};

use crate::{mutants, utf16};

const DEBIAN: &str = "shimx64.efi,debian,,This is the boot entry for debian\n";

/// Each file by its folder in `\EFI` and its name.
struct Files<'a>(&'a [(&'a str, &'a str, Vec<u8>)]);

impl Partition for Files<'_> {
    fn vendors(&mut self) -> Vec<String> {
        let mut vendors = Vec::from_iter(self.0.iter().map(|file| file.0.to_string()));
        vendors.dedup();
        vendors
    }

    fn read(&mut self, path: &str) -> Option<Vec<u8>> {
        let mut files = self.0.iter();
        let found = files.find(|(vendor, name, _)| path == format!("\\EFI\\{vendor}\\{name}"));
        found.map(|file| file.2.clone())
    }
}

fn paths(files: &[(&str, &str, Vec<u8>)]) -> Vec<String> {
    let loaders = candidates(&mut Files(files));
    loaders.into_iter().map(|loader| loader.path).collect()
}

#[test]
fn the_loader_that_a_csv_names_comes_before_the_default_however_the_file_was_saved() {
    for text in [
        DEBIAN.into(),
        format!("\u{feff}{DEBIAN}"),
        DEBIAN.replace('\n', "\r\n\r\n\0"),
        DEBIAN.replace(',', " , ").trim().into(),
        "shimx64.efi".into(),
    ] {
        for csv in [utf16(&text), text.clone().into_bytes()] {
            let expected = ["\\EFI\\debian\\shimx64.efi", DEFAULT];
            assert_eq!(
                paths(&[("debian", "BOOTX64.CSV", csv)]),
                expected,
                "{text:?}"
            );
        }
    }
}

#[test]
fn each_line_is_a_loader_with_its_options() {
    let csv = utf16(
        "\u{feff}shimx64.efi,Linux,\\EFI\\Linux\\uki.efi quiet,One, two\n\u{feff}grubx64.efi,,,\n",
    );
    let loader = |file, options: &str| Loader {
        path: format!("\\EFI\\fedora\\{file}"),
        options: options.into(),
    };
    assert_eq!(
        candidates(&mut Files(&[("fedora", "BOOT.CSV", csv)]))[..2],
        [
            loader("shimx64.efi", "\\EFI\\Linux\\uki.efi quiet"),
            loader("grubx64.efi", "")
        ]
    );
}

#[test]
fn only_a_vendors_file_for_this_architecture_counts() {
    let files = [
        ("Boot", "BOOTX64.CSV", utf16("fbx64.efi")),
        ("centos", "BOOT.CSV", utf16("shim.efi")),
        ("centos", "BOOTX64.CSV", utf16("shimx64.efi")),
        ("ubuntu", "BOOTAA64.CSV", utf16("shimaa64.efi")),
    ];
    assert_eq!(paths(&files), ["\\EFI\\centos\\shimx64.efi", DEFAULT]);
    assert_eq!(paths(&[]), [DEFAULT]);
}

#[test]
fn any_csv_leaves_the_default_to_fall_back_on() {
    for csv in mutants(&utf16(DEBIAN)).chain(mutants(DEBIAN.as_bytes())) {
        let mut paths = paths(&[("debian", "BOOT.CSV", csv)]);
        assert_eq!(paths.pop().unwrap(), DEFAULT);
        let is_sound = |path: &String| path.starts_with("\\EFI\\debian\\") && !path.contains('\0');
        assert!(paths.iter().all(is_sound));
    }
}
