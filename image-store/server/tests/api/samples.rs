//! Sample files, made by the tools that make real ones.

use std::fs;
use std::process::Command;
use std::sync::LazyLock;

pub const MIB: usize = 1 << 20;

/// A GPT disk with an EFI partition. It has noise, text and holes, and ends inside a chunk.
pub static DISK: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut disk = vec![0; 5 * MIB + 3 * 512];
    let text = b"A bridge stands on its falsework until the keystone is in.\n".repeat(3000);
    for (offset, bytes) in [
        (MIB, noise(1, 100_000)),
        (2 * MIB + 777, text),
        (4 * MIB - 5000, noise(2, 30_000)),
    ] {
        disk[offset..][..bytes.len()].copy_from_slice(&bytes);
    }
    partitioned(&disk, "label: gpt\n2048,2048,U\n4096,5000,L")
});

/// Each container's name in the API, and the arguments with which `qemu-img` writes a form of it.
pub const CONTAINERS: [(&str, &str); 14] = [
    ("qcow2", "-O qcow2"),
    ("qcow2", "-O qcow2 -c"),
    ("qcow2", "-O qcow2 -c -o compression_type=zstd"),
    ("qcow2", "-O qcow2 -o compat=0.10,cluster_size=512"),
    ("qcow2", "-O qcow2 -o extended_l2=on"),
    (
        "qcow2",
        "-O qcow2 -o preallocation=metadata,lazy_refcounts=on",
    ),
    ("vmdk", "-O vmdk"),
    ("vmdk", "-O vmdk -o zeroed_grain=on,adapter_type=lsilogic"),
    ("vmdk", "-O vmdk -o subformat=streamOptimized"),
    ("vhd", "-O vpc"),
    ("vhd", "-O vpc -o force_size=on"),
    ("vhd", "-O vpc -o subformat=fixed,force_size=on"),
    ("vhdx", "-O vhdx -o block_size=1M"),
    ("vhdx", "-O vhdx -o subformat=fixed,block_size=1M"),
];

pub const COMPRESSORS: [&str; 4] = ["gzip", "xz", "zstd", "bzip2"];

pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// Runs a script in a folder where `input` is the file `in`, and returns the file `out`.
pub fn made_by(script: &str, input: &[u8]) -> Vec<u8> {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("in"), input).unwrap();
    let done = Command::new("sh")
        .args(["-ec", &format!("PATH=$PATH:/usr/sbin:/sbin\n{script}")])
        .current_dir(&dir)
        .output()
        .unwrap();
    let errors = String::from_utf8_lossy(&done.stderr);
    assert!(done.status.success(), "{script}: {errors}");
    fs::read(dir.path().join("out")).unwrap()
}

pub fn converted(disk: &[u8], arguments: &str) -> Vec<u8> {
    made_by(&format!("qemu-img convert -f raw {arguments} in out"), disk)
}

pub fn compressed(file: &[u8], compressor: &str) -> Vec<u8> {
    made_by(&format!("{compressor} -1 <in >out"), file)
}

pub fn partitioned(disk: &[u8], table: &str) -> Vec<u8> {
    let sfdisk = "sfdisk --no-reread --no-tell-kernel --wipe never";
    made_by(&format!("echo '{table}' | {sfdisk} in; mv in out"), disk)
}

pub fn patched(file: &[u8], offset: usize, bytes: &[u8]) -> Vec<u8> {
    let mut file = file.to_vec();
    file[offset..][..bytes.len()].copy_from_slice(bytes);
    file
}

pub fn position(file: &[u8], bytes: &[u8]) -> usize {
    let found = file.windows(bytes.len()).position(|window| window == bytes);
    found.expect("the sample has these bytes")
}

/// [`DISK`] as VMware and VirtualBox export it: the tables follow the data, and a footer finds them.
pub fn vmdk_with_footer() -> Vec<u8> {
    const DIRECTORY: usize = 56;
    let file = converted(&DISK, "-O vmdk -o subformat=streamOptimized");
    let marker = |sectors: u64, kind: u32| {
        let marker = patched(&[0; 512], 0, &sectors.to_le_bytes());
        patched(&marker, 12, &kind.to_le_bytes())
    };
    let front = patched(&file, DIRECTORY, &u64::MAX.to_le_bytes());
    [&front[..], &marker(1, 3), &file[..512], &marker(0, 0)].concat()
}
