use falsework_vmm_preboot::arguments::Arguments;

use crate::{mutants, utf16};

fn find(bytes: &[u8]) -> Option<([u8; 32], [u8; 32])> {
    Arguments::find(bytes).map(|found| (found.server_key, found.token))
}

fn spell(text: &str) -> String {
    (text.replace("KEY", &"ab".repeat(32))).replace("TOKEN", &"1F".repeat(32))
}

#[test]
fn they_are_found_on_a_command_line_in_a_url_and_in_a_file() {
    for text in [
        "falsework-vmm.efi key=KEY token=TOKEN\0",
        "http://10.0.0.1:8080/vmm.efi?token=TOKEN&key=KEY",
        "http://[fd00::1]/key=KEY/token=TOKEN/vmm.efi",
        "\u{feff}key=KEY\r\ntoken=TOKEN\r\n",
        "monkey=TOKEN key=none key=KEY token=TOKEN",
    ]
    .map(spell)
    {
        for bytes in [utf16(&text), text.clone().into_bytes()] {
            assert_eq!(find(&bytes), Some(([0xab; 32], [0x1f; 32])), "{text}");
        }
    }
}

#[test]
fn both_must_be_there_and_whole() {
    for text in [
        "",
        "key=KEY",
        "key=KEY token=",
        "key=KEY00 token=TOKEN",
        "key=ab token=TOKEN",
    ] {
        assert_eq!(find(spell(text).as_bytes()), None, "{text}");
    }
}

#[test]
fn whatever_is_found_was_spelt_out() {
    let text = spell("vmm.efi key=KEY token=TOKEN");
    for bytes in mutants(text.as_bytes()).chain(mutants(&utf16(&text))) {
        if let Some((key, _)) = find(&bytes) {
            let digits = String::from_iter(key.map(|byte| format!("{byte:02x}")));
            let text = String::from_utf8_lossy(&bytes).replace('\0', "");
            assert!(text.to_lowercase().contains(&digits));
        }
    }
}
