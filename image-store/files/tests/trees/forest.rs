//! Objects in memory, and short ways to make and to read versions.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::sync::{Arc, LazyLock};

use falsework_files::*;
use parking_lot::Mutex;

pub static ANYONE: LazyLock<Actor> = LazyLock::new(Actor::unrestricted);

#[derive(Default)]
pub struct Memory(pub Mutex<HashMap<Hash, Vec<u8>>>);

impl Objects for Memory {
    fn get(&self, name: &Hash) -> io::Result<Vec<u8>> {
        (self.0.lock().get(name).cloned()).ok_or(io::ErrorKind::NotFound.into())
    }

    fn put(&self, name: &Hash, object: &[u8]) -> io::Result<()> {
        self.0.lock().insert(*name, object.into());
        Ok(())
    }
}

#[derive(Default)]
pub struct Forest(pub Arc<Memory>);

impl Forest {
    pub fn empty(&self) -> Hash {
        let mut visit = Visit::empty(self.0.clone(), &ANYONE).unwrap();
        visit.tree.commit().unwrap().0
    }

    pub fn root(&self, name: Hash) -> Root {
        Root::load(&*self.0, &name).unwrap()
    }

    pub fn visit<'a>(&self, name: Hash, actor: &'a Actor) -> Visit<'a> {
        Visit::new(Tree::open(self.0.clone(), self.root(name)), actor)
    }

    pub fn attempt(
        &self,
        name: Hash,
        actor: &Actor,
        work: impl FnOnce(&mut Visit) -> Result<()>,
    ) -> Result<Hash> {
        let mut visit = self.visit(name, actor);
        work(&mut visit)?;
        Ok(visit.tree.commit()?.0)
    }

    #[track_caller]
    pub fn edit(&self, name: Hash, work: impl FnOnce(&mut Visit) -> Result<()>) -> Hash {
        self.attempt(name, &ANYONE, work).unwrap()
    }

    /// Puts `path=text`, makes `path/`, and removes `-path`.
    #[track_caller]
    pub fn with(&self, name: Hash, edits: &str) -> Hash {
        self.edit(name, |visit| {
            edits
                .split(' ')
                .try_for_each(|edit| match edit.split_once('=') {
                    Some((path, text)) => put(visit, path, text),
                    None if edit.starts_with('-') => visit.remove(&at(&edit[1..]), true),
                    None => visit.make_directory(&at(edit)).map(drop),
                })
        })
    }

    pub fn places(&self, name: Hash) -> BTreeMap<Path, Place> {
        let (visit, mut places) = (self.visit(name, &ANYONE), BTreeMap::new());
        let _ = visit
            .walk(&visit.place(&at("")).unwrap(), &mut |place| {
                places.insert(place.path.clone(), place.clone());
                Ok(ControlFlow::Continue(()))
            })
            .unwrap();
        places
    }

    /// The tree, as `with` spells it.
    pub fn spell(&self, name: Hash) -> String {
        let visit = self.visit(name, &ANYONE);
        let words = self.places(name).into_values().skip(1).map(|place| {
            let path = String::from_utf8(place.path.to_bytes()[1..].into()).unwrap();
            match read(&visit, &place) {
                Ok(bytes) => format!("{path}={}", String::from_utf8(bytes).unwrap()),
                Err(_) => format!("{path}/"),
            }
        });
        Vec::from_iter(words).join(" ")
    }

    pub fn merge(
        &self,
        actor: &Actor,
        [ours, base, theirs]: [Hash; 3],
        policy: Theirs,
    ) -> Result<(Hash, Merged)> {
        let [mut ours, base, theirs] = [ours, base, theirs].map(|name| self.visit(name, actor));
        let merged = ours.merge(&base, &theirs, policy)?;
        Ok((ours.tree.commit()?.0, merged))
    }
}

pub fn at(path: &str) -> Path {
    Path::parse(format!("/{path}").as_bytes()).unwrap()
}

pub fn put(visit: &mut Visit, path: &str, text: &str) -> Result<()> {
    visit.put(&at(path), &mut text.as_bytes(), &Attributes::default())
}

pub fn read(visit: &Visit, place: &Place) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    visit.read(place, 0, u64::MAX)?.0.read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn mode(mode: u16) -> Attributes {
    Attributes {
        mode: Some(mode),
        ..Attributes::default()
    }
}
