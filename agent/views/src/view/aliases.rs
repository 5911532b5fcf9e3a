//! What else a node is called: by its path, in its tree, and in other views.

use falsework_files::{Number, Path, spelling::spell};
use uuid::Uuid;

use super::{Node, Session, View};
use crate::error::Result;

/// A file, whichever view shows it.
pub type Identity = (Uuid, Number);

impl View {
    /// Every node that the file may have here, and some that it has not.
    pub fn nodes_of(&self, (tree, number): Identity) -> impl Iterator<Item = Node> {
        let is_of_tree = move |index: usize| self.mount.attachments[index].tree == Some(tree);
        let salts = self.skeleton.salts.iter().enumerate();
        let plain =
            salts.filter_map(move |(index, salt)| is_of_tree(index).then_some(number ^ salt));
        let joints = self.skeleton.joints.iter();
        plain.chain(joints.filter_map(move |(node, joint)| {
            is_of_tree(joint.backing.as_ref()?.0).then_some(*node)
        }))
    }
}

impl Session<'_> {
    pub fn identity(&self, node: Node) -> Result<Option<Identity>> {
        self.with(node, |found, _| {
            Ok(found.site.map(|it| (it.tree, it.number)))
        })
    }

    /// One of a file's paths in the view, spelled for people.
    pub fn path(&self, node: Node) -> Result<Option<String>> {
        self.with(node, |found, trees| {
            let Some(site) = found.site else {
                return Ok(None);
            };
            let attachment = &self.view.mount.attachments[site.attachment];
            let paths = trees.tree_of(site)?.paths(site.number)?;
            let path = paths.iter().find(|it| it.is_within(&attachment.path));
            Ok(path.and_then(|path| {
                let mut rest = path.names().skip(attachment.path.names().len());
                let path = rest.try_fold(attachment.at.clone(), Path::join).ok()?;
                Some(spell(&path.to_bytes()).to_string())
            }))
        })
    }
}
