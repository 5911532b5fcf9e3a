//! The part of a view that no client can move: each attachment's place, and the directories above it.

use std::collections::{BTreeMap, HashMap};

use falsework_disk_tree::hash;
use falsework_files::Path;

use super::Node;
use crate::orders::Attachment;

/// FUSE wants this number.
pub const ROOT_NODE: Node = 1;

/// A place in the skeleton. It is named by its path, so it stays while what lies there is replaced.
pub struct Joint {
    pub parent: Node,
    pub below: BTreeMap<Vec<u8>, Node>,
    /// The nearest attachment at or above it, and its path in that attachment's tree.
    pub backing: Option<(usize, Path)>,
}

pub struct Skeleton {
    pub joints: HashMap<Node, Joint>,
    /// For each attachment, what turns an inode's number into a node and back. Forks share numbers.
    pub salts: Vec<u64>,
}

impl Skeleton {
    pub fn new(attachments: &[Attachment]) -> Self {
        let mut joints = HashMap::<Node, Joint>::new();
        for at in attachments
            .iter()
            .map(|it| &it.at)
            .chain([&Path::default()])
        {
            let (mut next, mut child) = (Some(at.clone()), None);
            while let Some(path) = next {
                let (node, above) = (node_of(&path), path.split());
                let joint = joints.entry(node).or_insert_with(|| Joint {
                    parent: above
                        .as_ref()
                        .map_or(ROOT_NODE, |(above, _)| node_of(above)),
                    below: BTreeMap::new(),
                    backing: backing(attachments, &path),
                });
                joint.below.extend(child);
                child = above.as_ref().map(|(_, name)| (name.to_vec(), node));
                next = above.map(|(above, _)| above);
            }
        }
        let salt = |it: &Attachment| {
            number_of(
                &[
                    &it.tree.unwrap_or_default().as_bytes()[..],
                    &it.at.to_bytes(),
                ]
                .concat(),
            )
        };
        let salts = attachments.iter().map(salt).collect();
        Self { joints, salts }
    }
}

fn backing(attachments: &[Attachment], path: &Path) -> Option<(usize, Path)> {
    let above = (attachments.iter().enumerate()).filter(|(_, it)| path.is_within(&it.at));
    let (index, nearest) = above.max_by_key(|(_, it)| it.at.names().len())?;
    let mut rest = path.names().skip(nearest.at.names().len());
    Some((index, rest.try_fold(nearest.path.clone(), Path::join).ok()?))
}

pub fn node_of(path: &Path) -> Node {
    match path.names().len() {
        0 => ROOT_NODE,
        _ => number_of(&path.to_bytes()),
    }
}

/// A number of 63 bits, since some clients take theirs for signed.
pub fn number_of(bytes: &[u8]) -> u64 {
    u64::from_le_bytes(*hash(bytes).first_chunk().expect("a hash is longer")) >> 1
}
